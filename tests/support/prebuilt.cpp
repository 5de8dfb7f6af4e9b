#include "prebuilt.hpp"

template std::shared_ptr<coll::detail::job> coll::detail::start_job<coll::net::automatic>(
    coll::detail::settings, coll::detail::venue*, coll::detail::thread_launch*);
