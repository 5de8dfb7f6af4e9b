#pragma once

#include <cstdint>
#include <functional>
#include <stand_in.hpp>

// Under ThreadSanitizer the stand-in must order what CUDA orders, and no more, or it hides races.
namespace stand_in {

#ifdef STAND_IN_TSAN
inline constexpr bool under_tsan = true;
#else
inline constexpr bool under_tsan = false;
#endif

/// Keeps a failure for cudaGetLastError, and returns it.
cudaError_t refuse(cudaError_t reason);

int current_device();
/// Whether this thread has chosen a device. Until then no pointer has an address on one.
inline thread_local bool has_context = false;

/// Begins each call of the runtime. Returns the error that a fault has left on the current device.
cudaError_t enter();

/// Whether a kernel has trapped on a device, which ends all its kernels for good.
bool has_faulted(int device);
void set_faulted(int device);

/// A copy that ThreadSanitizer does not see: a GPU's copy engine may read what a kernel is writing.
void copy_unseen(void* to, const void* from, std::size_t bytes);

/// Runs a kernel to its end.
void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& body, int device,
              unsigned seed);

/// Device memory can be touched while one of these exists.
class device_work {
 public:
  device_work();
  device_work(const device_work&) = delete;
  device_work& operator=(const device_work&) = delete;
  ~device_work();
};

/// The driver's cuStreamWaitValue32, for "at least".
int wait_for_value(cudaStream_t stream, std::uint32_t* word, std::uint32_t value, unsigned flags);

/// Waits until no stream has work left, as cudaFree does.
void wait_for_streams();

/// Whether the calling thread has begun a capture, during which it may not synchronise or allocate.
/// If so, that capture is spoilt.
bool interrupts_capture();

}  // namespace stand_in
