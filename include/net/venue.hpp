#pragma once

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <system_error>
#include <vector>

#include "../detail/machine.hpp"
#include "../detail/settings.hpp"
#include "../detail/shortage.hpp"
#include "../detail/signature.hpp"
#include "address.hpp"
#include "control.hpp"
#include "interfaces.hpp"
#include "pmi.hpp"
#include "pmix.hpp"
#include "side_channel.hpp"
#include "start_up_error.hpp"

// Where rank 0 listens, and how the others learn of it.
namespace coll::detail {

struct venue {
  std::string text;     ///< For messages.
  std::string token;    ///< What a rank must show there.
  descriptor socket{};  ///< Rank 0's, if it is listening already.
  /// Either these, in order of preference, or `host` with each of `ports`.
  std::vector<address> addresses{};
  std::string host{};
  std::vector<std::uint16_t> ports{};
  /// The user named it, so whatever else listens there is an error, and not a reason to go on.
  bool is_named = false;
};

inline descriptor listen_everywhere(std::uint16_t port) {
  try {
    return listen_on(address::numeric("::", port));
  } catch (const std::system_error& failure) {
    if (is_shortage(failure.code()) || failure.code() == std::errc::address_in_use) throw;
    return listen_on(address::numeric("0.0.0.0", port));
  }
}

/// A literal address or "localhost" is bound as it is. Any other name may mean one address here
/// and another to the other hosts, so then every address is.
inline descriptor open_venue(venue& place) {
  if (place.socket) return std::move(place.socket);
  std::error_code last;
  const auto attempt = [&last](const auto& listen) {
    try {
      return listen();
    } catch (const std::system_error& failure) {
      if (is_shortage(failure.code())) throw;
      last = failure.code();
      return descriptor();
    }
  };
  for (const address& where : place.addresses) {
    if (descriptor socket = attempt([&] { return listen_on(where); })) return socket;
  }
  for (const std::uint16_t port : place.ports) {
    const auto literal =
        resolve(place.host, port, place.host == "localhost" ? 0 : AI_NUMERICHOST).addresses;
    // A launcher's address for rank 0 may be one that is forwarded to it.
    if (literal.empty() || (!place.is_named && !literal.front().is_loopback())) {
      if (descriptor socket = attempt([&] { return listen_everywhere(port); })) return socket;
      continue;
    }
    for (const address& where : literal) {
      if (descriptor socket = attempt([&] { return listen_on(where); })) return socket;
      if (last == std::errc::address_in_use) break;
    }
  }
  throw error(errc::bootstrap, {0},
              concat("coll: rank 0 cannot listen on ", place.text, ": ", last.message(),
                     last == std::errc::address_not_available
                         ? "; COLL_ROOT must be an address of rank 0's host"
                     : place.is_named ? "; choose another port in COLL_ROOT"
                                      : "; set COLL_ROOT to a free port of its host"));
}

/// Whether a name has addresses, and none of them is this host's.
inline bool is_elsewhere(const std::string& name) {
  if (!resolve(name, 0, AI_NUMERICHOST).addresses.empty()) return false;
  const std::vector<address> all = resolve(name, 0).addresses;
  return !all.empty() && std::ranges::none_of(all, [](const address& each) {
    const descriptor probe(::socket(each.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
    return ::bind(probe.get(), each.data(), each.size()) == 0;
  });
}

/// The same for processes that can reach one another's loopback and local sockets.
inline std::string network_stack_id() {
  std::array<char, 64> link{};
  const bool known = ::readlink("/proc/self/ns/net", link.data(), link.size() - 1) > 0;
  return concat(machine_id(), known ? link.data() : host_name()).substr(0, 100);
}

/// What rank 0 tells the others through a side channel: where it listens, or why it does not.
struct invitation {
  verdict refusal;
  std::string token;
  std::vector<std::string> addresses;

  static void fields(auto& self, auto& wire) { wire(self.refusal, self.token, self.addresses); }
};

inline invitation invite(const std::vector<std::string>& reports, const settings& given,
                         descriptor& socket) {
  bool all_local = true;
  for (std::size_t rank = 0; rank < reports.size(); ++rank) {
    std::string stack;
    std::string trouble;
    if (!decode(reports[rank], stack, trouble)) trouble = "coll: the launcher garbled a message";
    if (!trouble.empty())
      throw error(errc::bootstrap, {static_cast<int>(rank)},
                  concat(trouble, " (on rank ", rank, ")"));
    all_local = all_local && stack == network_stack_id();
  }
  socket = all_local ? listen_locally() : listen_everywhere(0);
  const address bound = address::of(socket.get());
  invitation made{{}, random_token(), {}};
  if (all_local) return {{}, made.token, {bound.bytes()}};
  for (const interface_address& each : admitted_interfaces(given.interfaces, 0)) {
    const bool is_served = bound.family() == AF_INET6 || each.where.family() == AF_INET;
    if (is_served && !each.where.is_loopback() && made.addresses.size() < 12) {
      made.addresses.push_back(each.where.with_port(bound.port()).bytes());
    }
  }
  if (made.addresses.empty()) {
    throw error(
        errc::bootstrap, {0},
        concat("coll: the ranks are on several hosts, but rank 0 has no address beyond loopback",
               given.interfaces.source.empty()
                   ? ""
                   : concat(" that matches ", given.interfaces.source)));
  }
  return made;
}

/// Collective. `trouble` is why this rank cannot go on, if it cannot: the others must not wait.
inline venue introduce(side_channel& channel, const settings& given,
                       const std::string& trouble = {}) {
  const std::vector<std::string> reports =
      channel.gather(encode(network_stack_id(), trouble.substr(0, 300)));
  venue place;
  invitation card;
  try {
    if (given.rank == 0) card = invite(reports, given, place.socket);
  } catch (...) {
    card.refusal = verdict::of(start_up_error(0));
    card.refusal.text = card.refusal.text.substr(0, 400);
  }
  const std::string told = channel.broadcast(encode(card));
  card = {};
  if (!decode(told, card)) throw std::runtime_error("rank 0's invitation was garbled");
  if (!card.refusal.text.empty()) throw card.refusal.as_error();
  place.token = card.token;
  for (const std::string& each : card.addresses) {
    place.text +=
        concat(place.text.empty() ? "" : " or ", place.addresses.emplace_back(each).text());
  }
  return place;
}

/// The same for connect_through, which also has its settings read. Throws only coll::error.
inline venue introduce_application(side_channel& channel, int rank, int size, const options& given,
                                   settings& own) {
  if (size < 1 || size > most_ranks || rank < 0 || rank >= size) {
    throw error(errc::invalid_argument, {},
                concat("coll: connect_through was given rank ", rank, " of ", size));
  }
  std::string trouble;
  try {
    own = read_common_settings(given);
  } catch (const error& wrong) {
    if (size == 1) throw;
    trouble = wrong.what();
  }
  own.rank = rank;
  own.size = size;
  own.launcher = "the application";
  try {
    return size == 1 ? venue{} : introduce(channel, own, trouble);
  } catch (...) {
    throw start_up_error(rank);
  }
}

/// From the settings, and if they name one, the launcher's channel.
inline venue find_venue(const settings& given) {
  const std::string token = given.token + given.job;
  const std::string host = given.root_host.find(':') == std::string::npos
                               ? given.root_host
                               : concat("[", given.root_host, "]");
  if (given.root_port != 0) {
    return {.text = concat(host, ":", given.root_port),
            .token = token,
            .host = given.root_host,
            .ports = {given.root_port},
            .is_named = true};
  }
  std::unique_ptr<side_channel> channel;
  if (given.channel == launcher_channel::pmi) channel = std::make_unique<pmi_channel>(given);
  if (given.channel == launcher_channel::pmix) channel = pmix_channel::load(given);
  if (channel) return introduce(*channel, given);

  const std::uint64_t digest = mix(0, given.job);
  if (given.all_local) {
    const std::string name = concat("coll-", ::geteuid(), "-", digest);
    return {.text = concat("the local socket \"", name, "\""),
            .token = token,
            .addresses = {address::local(name)}};
  }
  if (given.root_host.empty()) {
    throw std::runtime_error(
        "the launcher's libpmix.so.2 was not found; use coll::from_mpi, or set COLL_ROOT");
  }
  // Below the ports that the kernel hands out. Rank 0 takes the first that is free.
  venue place{.text = host, .token = token, .host = given.root_host};
  for (std::uint64_t choice = 1; choice <= 4; ++choice) {
    place.text += concat(choice == 1 ? ", port " : " or ",
                         place.ports.emplace_back(20'000 + mix(digest, choice) % 9'000));
  }
  return place;
}

}  // namespace coll::detail
