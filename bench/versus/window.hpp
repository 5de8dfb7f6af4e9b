#pragma once

#include <mpi.h>

#include <cstddef>
#include <memory>

namespace versus {

/// Some objects, at first all zeros, in memory that the ranks share. Making it is collective.
template <class T>
class window {
 public:
  explicit window(std::size_t count = 1) {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    void* memory = nullptr;
    auto size = static_cast<MPI_Aint>(rank == 0 ? count * sizeof(T) + alignof(T) : 0);
    int unit = 1;
    MPI_Win_allocate_shared(size, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window_);
    MPI_Win_shared_query(window_, 0, &size, &unit, &memory);
    auto room = static_cast<std::size_t>(size);
    object_ = static_cast<T*>(std::align(alignof(T), sizeof(T), memory, room));
    if (rank == 0) std::uninitialized_value_construct_n(object_, count);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  window(const window&) = delete;
  window& operator=(const window&) = delete;
  ~window() { MPI_Win_free(&window_); }

  T& operator*() const { return *object_; }
  T* operator->() const { return object_; }

 private:
  MPI_Win window_{};
  T* object_ = nullptr;
};

}  // namespace versus
