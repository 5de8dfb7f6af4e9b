#pragma once

/// @file
/// The version of these headers. The CMake, pkg-config, Python and Bazel packages have the same
/// one.

// NOLINTBEGIN(modernize-macro-to-enum): they are for #if.

/// The first number of the version: 1 in 1.2.3.
#define COLL_VERSION_MAJOR 0
/// The second number of the version: 2 in 1.2.3.
#define COLL_VERSION_MINOR 2
/// The third number of the version: 3 in 1.2.3.
#define COLL_VERSION_PATCH 0

// NOLINTEND(modernize-macro-to-enum)
