#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace coll::mpi {

/// Whether coll ran a call, or else why MPI is to. For a legal call it is the same on every rank.
enum class outcome : std::uint8_t {
  served,
  served_within_hosts,
  not_started,
  not_replaced,
  one_rank,
  intercommunicator,
  other_job,
  being_freed,
  too_many_communicators,
  crosses_hosts,
  device_buffer,
  other_reduction,
  datatype_with_gaps,
  mpi_is_faster,
  timing_mpi,
  bad_argument,
};

inline constexpr std::array<std::string_view, 16> outcome_texts{
    "served",
    "served within each host, and by MPI between hosts",
    "passed on: coll could not start",
    "passed on: coll does not replace this function",
    "passed on: the communicator has one rank",
    "passed on: it is an intercommunicator",
    "passed on: the communicator has ranks of another job",
    "passed on: the communicator is being freed",
    "passed on: there are too many communicators",
    "passed on: it crosses the network",
    "passed on: a buffer may be in device memory",
    "passed on: coll lacks this operator or type",
    "passed on: a datatype has gaps, or differs between ranks",
    "passed on: MPI was faster at this size",
    "passed on: to time MPI against coll",
    "passed on: an argument is invalid"};

constexpr bool is_served(outcome result) { return result <= outcome::served_within_hosts; }

}  // namespace coll::mpi
