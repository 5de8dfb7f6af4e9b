#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include <detail/base/immovable.hpp>
#include <table/names.hpp>

// What coll needs to know of MPI's datatypes and operators.
namespace coll::mpi {

/// Where a datatype's bytes are in memory.
struct layout {
  std::size_t size = 0;  ///< Without the gaps.
  std::ptrdiff_t extent = 0;
  std::ptrdiff_t offset = 0;  ///< Of the first byte.
  /// An array of it is one run of bytes, in the order in which MPI sends them.
  bool is_contiguous = true;
};

struct predefined_type {
  [[nodiscard]] bool takes(compiled::reduction op) const {
    return (operators >> compiled::index_of(op) & 1U) != 0;
  }

  MPI_Datatype handle;
  /// None for Fortran's LOGICAL, whose bits for true depend on the compiler.
  std::optional<compiled::element> element;
  std::uint32_t operators;  ///< A bit for each `reduction` that the standard allows on it.
  layout bytes;
};

/// It exists only while MPI is running.
class datatypes : detail::immovable {
 public:
  datatypes();
  ~datatypes();

  /// Null for a derived type, and for a predefined one that coll has no element for.
  [[nodiscard]] const predefined_type* find(MPI_Datatype type) const {
    for (const predefined_type& each : predefined_) {
      if (each.handle == type) return &each;
    }
    return nullptr;
  }

  /// Returns false, and leaves `found` as it is, if the handle is null.
  [[nodiscard]] bool find_layout(MPI_Datatype type, layout& found) const {
    const predefined_type* const known = find(type);
    if (known == nullptr) return ask_for_layout(type, found);
    found = known->bytes;
    return true;
  }

 private:
  [[nodiscard]] bool ask_for_layout(MPI_Datatype type, layout& found) const;
  [[nodiscard]] bool is_in_order(MPI_Datatype type) const;

  std::vector<predefined_type> predefined_;  ///< The commonest first.
  int keyval_ = MPI_KEYVAL_INVALID;          ///< Under which a derived type keeps is_in_order().
};

/// `reduction::none` for a user's operator; and nothing for a handle that no collective takes.
std::optional<compiled::reduction> reduction_of(MPI_Op op);

}  // namespace coll::mpi
