#pragma once

// All that a file which is handed a communicator needs. It includes no Asio, JSON or CUDA.
#include "all_reduce.hpp"
#include "communicator.hpp"
#include "error.hpp"
#include "float16.hpp"
#include "operators.hpp"
#include "policy.hpp"
#include "transform_all_reduce.hpp"
