/* What a program that was built with NVIDIA's nccl.h relies on. */

#include <nccl.h>
#include <stddef.h>

#define SAME(a, b) _Static_assert((long)(a) == (long)(b), #a)
#ifndef ncclFloat8e4m3_value
#define ncclFloat8e4m3_value 10
#endif

SAME(ncclSuccess, 0);
SAME(ncclUnhandledCudaError, 1);
SAME(ncclSystemError, 2);
SAME(ncclInternalError, 3);
SAME(ncclInvalidArgument, 4);
SAME(ncclInvalidUsage, 5);
SAME(ncclRemoteError, 6);
SAME(ncclInProgress, 7);

SAME(ncclChar, 0);
SAME(ncclUint8, 1);
SAME(ncclInt, 2);
SAME(ncclUint32, 3);
SAME(ncclInt64, 4);
SAME(ncclUint64, 5);
SAME(ncclHalf, 6);
SAME(ncclFloat, 7);
SAME(ncclDouble, 8);
SAME(ncclBfloat16, 9);
SAME(ncclFloat8e4m3, ncclFloat8e4m3_value);
SAME(ncclFloat8e5m2, 11);
SAME(ncclNumTypes, 12);

SAME(ncclSum, 0);
SAME(ncclProd, 1);
SAME(ncclMax, 2);
SAME(ncclMin, 3);
SAME(ncclAvg, 4);
SAME(ncclNumOps, 5);
SAME(ncclMaxRedOp, 0x7fffffff);
SAME(sizeof(ncclRedOp_t), 4);
SAME(ncclScalarDevice, 0);
SAME(ncclScalarHostImmediate, 1);

SAME(NCCL_SPLIT_NOCOLOR, -1);
SAME(NCCL_SHRINK_ABORT, 1);
SAME(NCCL_WIN_COLL_SYMMETRIC, 1);
SAME(NCCL_CONFIG_UNDEF_INT, -2147483647 - 1);
SAME(NCCL_VERSION(2, 8, 4), 2804);
SAME(NCCL_VERSION(NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH), NCCL_VERSION_CODE);

SAME(sizeof(ncclUniqueId), 128);
SAME(offsetof(ncclConfig_t, magic), 8);
SAME(offsetof(ncclConfig_t, blocking), 16);
SAME(offsetof(ncclConfig_t, maxCTAs), 28);
SAME(offsetof(ncclConfig_t, netName), 32);
SAME(offsetof(ncclConfig_t, commName), 48);
SAME(offsetof(ncclConfig_t, nvlsCTAs), 68);
SAME(offsetof(ncclSimInfo_t, estimatedTime), 16);

ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
ncclSimInfo_t simulation = NCCL_SIM_INFO_INITIALIZER;

#define HAS(function, ...) ncclResult_t (*const function##_pointer)(__VA_ARGS__) = function
#define BUFFERS const void*, void*, size_t, ncclDataType_t
#define PLACE ncclComm_t, cudaStream_t

HAS(ncclGetUniqueId, ncclUniqueId*);
HAS(ncclCommInitRank, ncclComm_t*, int, ncclUniqueId, int);
HAS(ncclCommInitRankConfig, ncclComm_t*, int, ncclUniqueId, int, ncclConfig_t*);
HAS(ncclCommInitRankScalable, ncclComm_t*, int, int, int, ncclUniqueId*, ncclConfig_t*);
HAS(ncclCommInitAll, ncclComm_t*, int, const int*);
HAS(ncclCommSplit, ncclComm_t, int, int, ncclComm_t*, ncclConfig_t*);
HAS(ncclCommShrink, ncclComm_t, int*, int, ncclComm_t*, ncclConfig_t*, int);
HAS(ncclCommGetAsyncError, ncclComm_t, ncclResult_t*);
HAS(ncclRedOpCreatePreMulSum, ncclRedOp_t*, void*, ncclDataType_t, ncclScalarResidence_t,
    ncclComm_t);
HAS(ncclRedOpDestroy, ncclRedOp_t, ncclComm_t);
HAS(ncclAllReduce, BUFFERS, ncclRedOp_t, PLACE);
HAS(ncclReduce, BUFFERS, ncclRedOp_t, int, PLACE);
HAS(ncclReduceScatter, BUFFERS, ncclRedOp_t, PLACE);
HAS(ncclBroadcast, BUFFERS, int, PLACE);
HAS(ncclAllGather, BUFFERS, PLACE);
HAS(ncclBcast, void*, size_t, ncclDataType_t, int, PLACE);
HAS(ncclSend, const void*, size_t, ncclDataType_t, int, PLACE);
HAS(ncclRecv, void*, size_t, ncclDataType_t, int, PLACE);
HAS(ncclMemAlloc, void**, size_t);
HAS(ncclCommRegister, ncclComm_t, void*, size_t, void**);
HAS(ncclCommWindowRegister, ncclComm_t, void*, size_t, ncclWindow_t*, int);
