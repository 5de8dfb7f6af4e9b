#pragma once

#include <functional>
#include <memory>

#include "../../coll/options.hpp"
#include "../../detail/config/placement.hpp"
#include "../../detail/host/engine.hpp"
#include "../bootstrap/side_channel.hpp"
#include "any_transport.hpp"

// The three ways to start a job. This file includes no Asio and no JSON. The definitions are in
// start_up_impl.hpp, or with COLL_SEPARATE_COMPILATION, in the library `coll::compiled`.
//
// They and the classes behind them are templates only so that a file which does not call them does
// not compile them. Where clang would all the same, because nothing depends on the parameter, that
// is named `Lazy` and passed on.
namespace coll::detail {

/// For `connect`.
template <class = void>
std::unique_ptr<host_engine> join_job(const transport_kind& transport, const options& given);

/// For `connect_through`.
template <class = void>
std::unique_ptr<host_engine> join_job_through(const transport_kind& transport, const options& given,
                                              side_channel& channel, const placement& placed);

/// The work of a rank that is a thread. If that throws, it must call `on_exception` from its
/// handler, before it destroys the engine: that would make the other ranks fail too.
using rank_body =
    std::function<void(std::unique_ptr<host_engine>, const std::function<void()>& on_exception)>;

/// For `run`.
template <class = void>
void run_threads(const transport_kind& transport, const options& given, int ranks,
                 const rank_body& body);

}  // namespace coll::detail
