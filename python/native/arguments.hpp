#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <detail/host/engine.hpp>
#include <detail/state/call_state.hpp>

// A call's arguments as Python passes them.
namespace coll::python {

/// An address, a length in elements, and for a `_v` call the blocks' lengths.
using buffer = std::tuple<std::uintptr_t, std::size_t, std::vector<std::size_t>>;
/// A file and a line.
using place = std::pair<std::string_view, std::uint32_t>;

inline detail::arguments::side side_of(const buffer& given) {
  const auto& [address, size, counts] = given;
  return {reinterpret_cast<std::byte*>(address), size, counts};  // NOLINT(*-no-int-to-ptr)
}

/// The caller holds the GIL. Histories point to the file's name, so that is never freed.
inline detail::call_site site_of(const place& where) {
  static auto& files = *new std::set<std::string, std::less<>>;
  auto found = files.find(where.first);
  if (found == files.end()) found = files.emplace(where.first).first;
  return {found->c_str(), where.second};
}

/// Fails the communicator on every rank with "rank N <what>", and throws.
[[noreturn]] inline void refuse(detail::host_engine& host, std::string_view what,
                                const place& where) {
  const detail::call_state& state = host.state();
  state.report_own_fault(errc::invalid_argument,
                         detail::concat(what, "\n  at ", where.first, ":", where.second));
  state.throw_failure();
}

}  // namespace coll::python
