// The kernels whose PTX and registers ptx.sh examines; and with MISUSE, what must not compile,
// each with the words beside it.

#include <coll/cuda.cuh>
#include <complex>
#include <span>

struct user_max {
  COLL_HOST_DEVICE int operator()(int a, int b) const { return a < b ? b : a; }
};

struct host_only {
  float operator()(float a, float b) const { return a + b; }
  float operator()(float a) const { return a; }
};

struct host_number {
  float value;
  host_number operator+(host_number other) const { return {value + other.value}; }
};

namespace {

template <class T, class Op, class Algo>
void reduce(coll::device_communicator& gpu) {
  coll::all_reduce<T, Op, Algo>(gpu.on(nullptr), std::span<T>());
}

}  // namespace

// NOLINTNEXTLINE(misc-use-internal-linkage): or it would be dropped as unused.
void instantiate(coll::device_communicator& gpu) {
#if MISUSE == 1  // calling a __host__ function
  reduce<float, host_only, coll::tree>(gpu);
#elif MISUSE == 2  // calling a __host__ function
  reduce<host_number, coll::sum, coll::tree>(gpu);
#elif MISUSE == 3  // calling a __host__ function
  coll::transform_all_reduce(gpu.on(nullptr), std::span<float>(), 0.0F, coll::sum{}, host_only{},
                             std::span<float>());
#elif MISUSE == 4  // a group holds only sends and receives
  gpu.on(nullptr).group([](auto& on) { coll::all_reduce(on, std::span<float>()); });
#else
  reduce<float, coll::sum, coll::automatic>(gpu);
  reduce<float, coll::sum, coll::ring>(gpu);
  reduce<double, coll::avg, coll::tree>(gpu);
  reduce<__half, coll::sum, coll::automatic>(gpu);
  reduce<__nv_bfloat16, coll::sum, coll::automatic>(gpu);
  reduce<__nv_fp8_e4m3, coll::sum, coll::direct>(gpu);
  reduce<std::complex<float>, coll::prod, coll::direct>(gpu);
  reduce<int, user_max, coll::direct>(gpu);
#endif
}
