#pragma once

#include <new>
#include <string_view>
#include <system_error>

#include "../../coll/error.hpp"
#include "../../detail/base/text.hpp"
#include "../../detail/os/resource_limits.hpp"
#include "../socket/event_loop.hpp"

namespace coll::detail {

/// The exception being handled, as the error that start-up reports for it.
inline error start_up_error(int rank) {
  const auto failed = [rank](errc code, std::string_view why) {
    return error(code, {rank}, concat("coll: rank ", rank, " could not start: ", why));
  };
  try {
    throw;
  } catch (const error& known) {
    return known;
  } catch (const std::bad_alloc&) {
    return failed(errc::resource, "out of memory");
  } catch (const std::system_error& failure) {
    return failed(is_shortage(failure.code()) ? errc::resource : errc::bootstrap, explain(failure));
  } catch (const boost::system::system_error& failure) {
    const std::system_error same(failure.code().value(), std::generic_category(), "Asio");
    return failed(is_shortage(same.code()) ? errc::resource : errc::bootstrap, explain(same));
  } catch (const std::exception& failure) {
    return failed(errc::bootstrap, failure.what());
  }
}

}  // namespace coll::detail
