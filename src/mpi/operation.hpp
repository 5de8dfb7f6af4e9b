#pragma once

#include <mpi.h>

#include <cstddef>
#include <optional>

#include <table/host_forms.hpp>

#include "call.hpp"
#include "errors.hpp"

namespace coll::mpi {

/// A reduction's datatype and operator. The table's loops serve the predefined ones, and MPI
/// applies the rest, in whichever language they were written.
class operation : detail::immovable {
 public:
  operation(const datatypes& types, MPI_Datatype given_type, MPI_Op given_op)
      : type(given_type), op(given_op) {
    const std::optional<compiled::reduction> named = reduction_of(op);
    const predefined_type* const known = types.find(type);
    if (known != nullptr) bytes = known->bytes;
    if (!named || (known == nullptr && !types.find_layout(type, bytes))) {
      obstacle = outcome::bad_argument;
      return;
    }
    reduction_ = *named;
    if (is_users()) {
      int is_commutative = 0;
      PMPI_Op_commutative(op, &is_commutative);
      commutes = is_commutative != 0;
    } else if (known == nullptr || !known->takes(reduction_)) {
      obstacle = outcome::other_reduction;
    } else {
      element_ = known->element;
    }
    by_mpi_ = {&apply_by_mpi, this, bytes.size};
  }

  [[nodiscard]] bool is_users() const { return reduction_ == compiled::reduction::none; }
  /// Whether every order of combining so many ranks gives the same bits, and so any library does.
  [[nodiscard]] bool is_exact(int ranks) const {
    using enum compiled::reduction;
    const bool is_arithmetic = reduction_ == sum || reduction_ == prod;
    return element_ && (*element_ <= compiled::element::uint64 ||
                        (ranks == 2 && is_arithmetic && *element_ <= compiled::element::float64));
  }
  /// Of an element in coll's buffers, which for the predefined pairs has their padding.
  [[nodiscard]] std::size_t stride() const {
    return element_ ? static_cast<std::size_t>(bytes.extent) : bytes.size;
  }

  [[nodiscard]] const detail::host_form& form(compiled::collective which) const {
    if (element_) [[likely]] {
      return *compiled::find_host_form(which, *element_, reduction_);
    }
    return compiled::opaque_form(which, bytes.size, commutes);
  }

  void run(const call& made, compiled::collective which, const detail::arguments& given) {
    made.run(form(which), given, &by_mpi_);
  }

  MPI_Datatype type;
  MPI_Op op;
  layout bytes;
  bool commutes = true;
  outcome obstacle = outcome::served;

 private:
  static void apply_by_mpi(const void* left, void* right, std::size_t count, void* context) {
    const auto& own = *static_cast<const operation*>(context);
    check(PMPI_Reduce_local(left, right, static_cast<int>(count), own.type, own.op));
  }

  compiled::reduction reduction_ = compiled::reduction::none;
  std::optional<compiled::element> element_;
  compiled::user_operator by_mpi_{};
};

}  // namespace coll::mpi
