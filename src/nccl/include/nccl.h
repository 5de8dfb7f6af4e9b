/* NCCL's C interface, as libcoll-nccl.so provides it.
 *
 * The names, values and layouts are those of NVIDIA's NCCL, so a program written for that can be
 * rebuilt, relinked or preloaded. docs/nccl.md says where the behaviour differs. Every function
 * that fails leaves its reason for ncclGetLastError. */

/* The names and the language are NCCL's. */
/* NOLINTBEGIN(modernize-*,readability-identifier-naming,misc-misplaced-const) */

#ifndef NCCL_H_
#define NCCL_H_

/* Programs expect to get the element types from this header. */
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <limits.h>
#include <stddef.h>
#include <stdint.h>
#ifdef __cplusplus
#include <cuda_fp8.h>
#endif

/* From 2.28 on, programs expect NCCL's device-side interface, which coll does not have. The few
 * later functions that coll does have are declared all the same. */
#define NCCL_MAJOR 2
#define NCCL_MINOR 27
#define NCCL_PATCH 7
#define NCCL_SUFFIX "+coll"
#define NCCL_VERSION(major, minor, patch) \
  ((major) * ((major) <= 2 && (minor) <= 8 ? 1000 : 10000) + (minor) * 100 + (patch))
#define NCCL_VERSION_CODE 22707

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Results ---- */

typedef enum {
  ncclSuccess = 0,
  ncclUnhandledCudaError = 1, /* CUDA failed, on this rank or another. */
  ncclSystemError = 2,        /* The ranks could not connect, or one ran out of something. */
  ncclInternalError = 3,
  ncclInvalidArgument = 4, /* This rank passed a bad argument. */
  ncclInvalidUsage = 5,    /* The ranks' calls differ, or coll does not have this function. */
  ncclRemoteError = 6,     /* Another rank died, gave up, or was too late. */
  ncclInProgress = 7,      /* coll never returns this. */
  ncclNumResults = 8
} ncclResult_t;

typedef struct ncclComm* ncclComm_t;
#define NCCL_COMM_NULL NULL

ncclResult_t ncclGetVersion(int* version);
const char* ncclGetErrorString(ncclResult_t result);

/* The whole diagnosis of a communicator that has failed; otherwise, or for NULL, that of the
 * process's latest error. The text lasts until this thread's next call of this function. */
const char* ncclGetLastError(ncclComm_t comm);

/* Whether a call that was enqueued has failed since. It does not wait. */
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError);

/* ---- Making communicators ---- */

#define NCCL_UNIQUE_ID_BYTES 128
typedef struct {
  char internal[NCCL_UNIQUE_ID_BYTES];
} ncclUniqueId;

#define NCCL_CONFIG_UNDEF_INT INT_MIN
#define NCCL_CONFIG_UNDEF_PTR NULL
#define NCCL_CTA_POLICY_DEFAULT 0
#define NCCL_CTA_POLICY_EFFICIENCY 1

/* coll uses maxCTAs, as the most thread blocks of a call. The other fields are hints that it has no
 * use for. Start from NCCL_CONFIG_INITIALIZER. */
typedef struct ncclConfig_v22700 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  int blocking;
  int cgaClusterSize;
  int minCTAs;
  int maxCTAs;
  const char* netName;
  int splitShare;
  int trafficClass;
  const char* commName;
  int collnetEnable;
  int CTAPolicy;
  int shrinkShare;
  int nvlsCTAs;
} ncclConfig_t;

#define NCCL_CONFIG_INITIALIZER \
  {sizeof(ncclConfig_t),        \
   0xcafebeef,                  \
   NCCL_VERSION_CODE,           \
   INT_MIN,                     \
   INT_MIN,                     \
   INT_MIN,                     \
   INT_MIN,                     \
   NULL,                        \
   INT_MIN,                     \
   INT_MIN,                     \
   NULL,                        \
   INT_MIN,                     \
   INT_MIN,                     \
   INT_MIN,                     \
   INT_MIN}

/* Starts to listen for the ranks of one new communicator. Give the id to each of them. This process
 * must live until they have all joined. */
ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId);

/* Joins a communicator on the current device, and waits for the other ranks. A thread that joins as
 * several ranks must do so within a group. */
ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank);
ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t* config);
/* The same. The ranks meet at the first of the ids. */
ncclResult_t ncclCommInitRankScalable(ncclComm_t* newcomm, int nranks, int myrank, int nId,
                                      ncclUniqueId* commIds, ncclConfig_t* config);

/* Makes every rank in this process: comms[i] on devlist[i], or on device i if that is NULL. */
ncclResult_t ncclCommInitAll(ncclComm_t* comms, int ndev, const int* devlist);

/* Ranks of one color get a communicator, in the order of their keys. NCCL_SPLIT_NOCOLOR gets NULL.
 */
#define NCCL_SPLIT_NOCOLOR (-1)
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* newcomm,
                           ncclConfig_t* config);

/* Called by the ranks that are not in the list, which may be dead. It works on a communicator that
 * has failed. NCCL_SHRINK_ABORT first ends that one's calls; otherwise they are waited for. */
#define NCCL_SHRINK_DEFAULT 0
#define NCCL_SHRINK_ABORT 1
ncclResult_t ncclCommShrink(ncclComm_t comm, int* excludeRanksList, int excludeRanksCount,
                            ncclComm_t* newcomm, ncclConfig_t* config, int shrinkFlags);

ncclResult_t ncclCommCount(const ncclComm_t comm, int* count);
ncclResult_t ncclCommUserRank(const ncclComm_t comm, int* rank);
ncclResult_t ncclCommCuDevice(const ncclComm_t comm, int* device);

/* ---- Ending them ---- */

/* Waits for this rank's calls, and returns their error if they had one. */
ncclResult_t ncclCommFinalize(ncclComm_t comm);
/* The same, and frees the communicator. An error that was returned before is not returned again. */
ncclResult_t ncclCommDestroy(ncclComm_t comm);
/* Ends this rank's calls. The communicator can then be split, shrunk or destroyed. */
#define NCCL_REVOKE_DEFAULT 0
ncclResult_t ncclCommRevoke(ncclComm_t comm, int revokeFlags);
/* Ends this rank's calls and frees the communicator. Any thread may call it. */
ncclResult_t ncclCommAbort(ncclComm_t comm);

/* ---- Types and operators ---- */

typedef enum {
  ncclInt8 = 0,
  ncclUint8 = 1,
  ncclInt32 = 2,
  ncclUint32 = 3,
  ncclInt64 = 4,
  ncclUint64 = 5,
  ncclFloat16 = 6,
  ncclFloat32 = 7,
  ncclFloat64 = 8,
  ncclBfloat16 = 9,
  ncclFloat8e4m3 = 10,
  ncclFloat8e5m2 = 11,
  ncclNumTypes = 12,
  ncclChar = ncclInt8,
  ncclInt = ncclInt32,
  ncclHalf = ncclFloat16,
  ncclFloat = ncclFloat32,
  ncclDouble = ncclFloat64
} ncclDataType_t;

/* Values from ncclNumOps on are those of ncclRedOpCreatePreMulSum. */
typedef enum {
  ncclSum = 0,
  ncclProd = 1,
  ncclMax = 2,
  ncclMin = 3,
  ncclAvg = 4,
  ncclNumOps = 5,
  ncclMaxRedOp = INT_MAX
} ncclRedOp_t;

/* A scalar on the device is read when a call runs, and one on the host at once. */
typedef enum { ncclScalarDevice = 0, ncclScalarHostImmediate = 1 } ncclScalarResidence_t;

/* Makes a sum in which this rank's input is first multiplied by a scalar of the call's type. */
ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t datatype,
                                      ncclScalarResidence_t residence, ncclComm_t comm);
ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm);

/* ---- Calls ----
 *
 * Each is enqueued on its stream. Counts are in elements. Where a buffer has a block for each rank,
 * the count is that of one block, and in place the other buffer is this rank's block of it. */

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream);
ncclResult_t ncclReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream);
ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclBcast(void* buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
                       cudaStream_t stream);
ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclAlltoAll(const void* sendbuff, void* recvbuff, size_t count,
                          ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclGather(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                        int root, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclScatter(const void* sendbuff, void* recvbuff, size_t count,
                         ncclDataType_t datatype, int root, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream);

/* Calls between these two start at the outermost ncclGroupEnd. A communicator's sends and receives
 * then progress together, after its collectives. */
ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);

/* coll cannot estimate a group's time: this discards the group, and returns ncclInvalidUsage. */
#define NCCL_UNDEF_FLOAT (-1.0F)
typedef struct ncclSimInfo_v22200 {
  size_t size;
  unsigned int magic;
  unsigned int version;
  float estimatedTime;
} ncclSimInfo_t;
#define NCCL_SIM_INFO_INITIALIZER \
  {sizeof(ncclSimInfo_t), 0x74685283, NCCL_VERSION_CODE, NCCL_UNDEF_FLOAT}
ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t* simInfo);

/* ---- Memory ---- */

/* Memory on the current device that is fit to be a window. */
ncclResult_t ncclMemAlloc(void** ptr, size_t size);
ncclResult_t ncclMemFree(void* ptr);

/* Lets the other ranks read a buffer in place. All ranks register together, and each
 * deregisters by itself. */
typedef struct ncclWindow* ncclWindow_t;
#define NCCL_WIN_DEFAULT 0
#define NCCL_WIN_COLL_SYMMETRIC 1
ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* buff, size_t size, ncclWindow_t* win,
                                    int winFlags);
ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t win);
ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t win, void** outUserPtr);

/* A hint from one rank alone. coll accepts it, and still stages the buffer's data. */
ncclResult_t ncclCommRegister(const ncclComm_t comm, void* buff, size_t size, void** handle);
ncclResult_t ncclCommDeregister(const ncclComm_t comm, void* handle);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*,readability-identifier-naming,misc-misplaced-const) */

#endif
