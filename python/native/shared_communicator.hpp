#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <utility>

#include <coll/communicator.hpp>

#include "errors.hpp"

namespace coll::python {

/// How coll._cuda reaches the host communicator of a `coll._native.Communicator`. The two modules
/// are built together, so they agree on its layout. The GIL guards it.
class shared_communicator {
 public:
  /// What the owner's method `share` returns. `held` is empty once the group has been destroyed.
  static nb::capsule share(std::optional<communicator>& held) { return {&held, name}; }

  explicit shared_communicator(nb::object owner)
      : owner_(std::move(owner)),
        held_(static_cast<std::optional<communicator>*>(
            nb::cast<nb::capsule>(owner_.attr("share")()).data(name))) {}

  [[nodiscard]] detail::host_engine& engine() const {
    std::optional<communicator>& held = *held_;
    if (!held) throw_destroyed();
    return detail::access::context(*held);
  }

 private:
  static constexpr const char* name = "coll::communicator";

  nb::object owner_;
  std::optional<communicator>* held_;
};

}  // namespace coll::python
