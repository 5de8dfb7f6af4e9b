load("@rules_cc//cc:defs.bzl", "cc_library")

# nccl.h includes the CUDA Toolkit's headers, which the target that uses this must depend on.
cc_library(
    name = "nccl",
    srcs = ["lib/libcoll-nccl.so"],
    hdrs = ["include/nccl.h"],
    includes = ["include"],
    visibility = ["//visibility:public"],
)
