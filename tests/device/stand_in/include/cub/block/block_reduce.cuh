#pragma once

// CUB's BlockReduce is built on warp shuffles in PTX, which the stand-in cannot run. This keeps its
// contract: operands in the order of the threads, and a result on thread 0 alone.
// NOLINTBEGIN(readability-identifier-naming)
namespace cub {

template <class T, int Threads>
class BlockReduce {
 public:
  struct TempStorage {
    T values[Threads];
  };

  explicit BlockReduce(TempStorage& storage) : storage_(storage) {}

  template <class Op>
  T Reduce(T value, Op op) {
    if (blockDim.x != Threads) __builtin_trap();
    storage_.values[threadIdx.x] = value;
    __syncthreads();
    if (threadIdx.x != 0) return T{};
    for (int i = 1; i < Threads; ++i) value = op(value, storage_.values[i]);
    return value;
  }

 private:
  TempStorage& storage_;
};

}  // namespace cub
// NOLINTEND(readability-identifier-naming)
