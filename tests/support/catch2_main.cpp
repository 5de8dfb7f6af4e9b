// Catch2 v2 ships no library; v3 does, and then this file is not built.
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
