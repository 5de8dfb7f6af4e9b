#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <system_error>
#include <vector>

#include "../../detail/config/settings.hpp"
#include "../../detail/diagnosis/diagnosis.hpp"
#include "../../detail/os/command.hpp"
#include "../../detail/os/machine.hpp"
#include "../../detail/os/socket.hpp"
#include "../socket/interfaces.hpp"
#include "pmi.hpp"
#include "pmix.hpp"
#include "side_channel.hpp"
#include "start_up_error.hpp"

// Where rank 0 listens, and how the others learn of it.
namespace coll::detail {

struct root_endpoint {
  std::string text;     ///< For messages.
  std::string token;    ///< What a rank must show there.
  descriptor socket{};  ///< Rank 0's, if it is listening already.
  /// Either these, in order of preference, or `host` with each of `ports`.
  std::vector<address> addresses{};
  std::string host{};
  std::vector<int> ports{};
  /// The user named it, so whatever else listens there is an error, and not a reason to go on.
  bool is_named = false;
};

/// Listens on every address of this host. Empty, with the reason in `failure`, if it cannot.
inline descriptor listen_everywhere(std::uint16_t port, std::error_code& failure) {
  descriptor socket = try_listen_on(address::numeric("::", port), failure);
  if (socket || failure == std::errc::address_in_use) return socket;
  return try_listen_on(address::numeric("0.0.0.0", port), failure);
}

/// A literal address or "localhost" is bound as it is. Any other name may mean one address here
/// and another to the other hosts, so then every address is.
template <class = void>
descriptor listen_at(root_endpoint& root) {
  if (root.socket) return std::move(root.socket);
  std::error_code last;
  for (const address& where : root.addresses) {
    if (descriptor socket = try_listen_on(where, last)) return socket;
  }
  for (const int each : root.ports) {
    const auto port = static_cast<std::uint16_t>(each);
    const auto literal = resolve(root.host, port, root.host != "localhost").addresses;
    // A launcher's address for rank 0 may be one that is forwarded to it.
    if (literal.empty() || (!root.is_named && !literal.front().is_loopback())) {
      if (descriptor socket = listen_everywhere(port, last)) return socket;
      continue;
    }
    for (const address& where : literal) {
      if (descriptor socket = try_listen_on(where, last)) return socket;
      if (last == std::errc::address_in_use) break;
    }
  }
  throw error(errc::bootstrap, {0},
              concat("coll: rank 0 cannot listen on ", root.text, ": ", last.message(),
                     last == std::errc::address_not_available
                         ? "; COLL_ROOT must be an address of rank 0's host"
                     : root.is_named ? "; choose another port in COLL_ROOT"
                                     : "; set COLL_ROOT to a free port of its host"));
}

/// Whether a name has addresses, and none of them is this host's.
template <class = void>
bool is_elsewhere(const std::string& name) {
  if (!resolve(name, 0, true).addresses.empty()) return false;
  const std::vector<address> all = resolve(name, 0).addresses;
  for (const address& each : all) {
    if (is_own_address(each)) return false;
  }
  return !all.empty();
}

/// What rank 0 tells the others through a side channel: where it listens, or why it does not.
struct endpoint_offer {
  diagnosis refusal;
  std::string token;
  std::vector<std::string> addresses;

  static void fields(auto& self, auto& wire) { wire(self.refusal, self.token, self.addresses); }
};

/// On rank 0: listens where the ranks that sent these reports can reach it.
template <class = void>
endpoint_offer make_offer(const std::vector<std::string>& reports, const settings& given,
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
  std::error_code failure;
  socket = all_local ? listen_locally() : listen_everywhere(0, failure);
  if (!socket) throw_system_error(failure.value(), "listen");
  const address bound = address::of(socket.get());
  endpoint_offer made{{}, random_token(), {}};
  if (all_local) return {{}, made.token, {bound.bytes()}};
  for (const auto& [index, each] : admitted_interfaces(given.interfaces, 0)) {
    const bool is_served = bound.is_ipv6() || !each.where.is_ipv6();
    if (is_served && !each.where.is_loopback() && made.addresses.size() < 12)
      made.addresses.push_back(each.where.with_port(bound.port()).bytes());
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

/// Collective: rank 0 listens and tells the others where. `trouble` is why this rank cannot go on,
/// if it cannot: the others must not wait.
template <class = void>
root_endpoint exchange_endpoint(side_channel& channel, const settings& given,
                                const std::string& trouble = {}) {
  const std::vector<std::string> reports =
      channel.gather(encode(network_stack_id(), trouble.substr(0, 300)));
  root_endpoint root;
  endpoint_offer offer;
  try {
    if (given.rank == 0) offer = make_offer(reports, given, root.socket);
  } catch (...) {
    offer.refusal = diagnosis::of(start_up_error(0));
    offer.refusal.text = offer.refusal.text.substr(0, 400);
  }
  const std::string reply = channel.broadcast(encode(offer));
  offer = {};
  if (!decode(reply, offer)) throw std::runtime_error("rank 0's address was garbled");
  if (!offer.refusal.text.empty()) throw offer.refusal.as_error();
  root.token = offer.token;
  for (const std::string& each : offer.addresses)
    root.text += concat(root.text.empty() ? "" : " or ", root.addresses.emplace_back(each).text());
  return root;
}

/// Null if the launcher has none, or its library is missing.
template <class Lazy = void>
std::unique_ptr<store_channel> open_launcher_channel(const settings& given) {
  if (given.channel == launcher_channel::pmi)
    return std::unique_ptr<store_channel>(new pmi_channel<Lazy>(given));
  void* const pmix =
      given.channel == launcher_channel::pmix ? load_launcher_library("libpmix", 2) : nullptr;
  return std::unique_ptr<store_channel>(pmix ? new pmix_channel<Lazy>(given, pmix) : nullptr);
}

/// For a launcher whose variables do not give the size.
template <class = void>
void ask_for_size(settings& given) {
  const default_float_environment own;
  if (const std::unique_ptr<store_channel> channel = open_launcher_channel(given)) {
    given.rank = channel->rank();
    given.size = channel->size();
  }
  if (given.rank >= 0 && given.rank < given.size && given.size <= most_ranks) return;
  refuse_unknown_launcher();
  throw std::runtime_error("the launcher did not give the job's size");
}

/// Slurm's name for a host need not be one that resolves. Its controller knows the address.
template <class = void>
std::string address_of_slurm_node(const std::string& node) {
  if (resolve(node, 0).failure.empty()) return node;
  const std::string shown = output_of("scontrol --oneliner show node", node);
  const std::string_view found = pmi_field(shown, "NodeAddr");
  return found.empty() ? node : std::string(found);
}

/// Works the endpoint out from the settings, or asks through the launcher's channel.
template <class = void>
root_endpoint find_root(const settings& given) {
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
  if (const std::unique_ptr<store_channel> channel = open_launcher_channel(given))
    return exchange_endpoint(*channel, given);

  const std::uint64_t digest = mix(0, given.job);
  if (given.all_local) {
    const std::string name = concat("coll-", user_id(), "-", digest);
    return {.text = concat("the local socket \"", name, "\""),
            .token = token,
            .addresses = {local_address(name)}};
  }
  if (given.root_host.empty()) {
    throw std::runtime_error(concat("the launcher's ", library_file("libpmix", 2),
                                    " was not found; use coll::from_mpi, or set COLL_ROOT"));
  }
  // Below the ports that the kernel hands out. Rank 0 takes the first that is free.
  root_endpoint root{.text = host, .token = token, .host = given.root_host};
  if (given.launcher == "srun") root.host = address_of_slurm_node(root.host);
  for (std::uint64_t choice = 1; choice <= 4; ++choice) {
    root.text +=
        concat(choice == 1 ? ", port " : " or ",
               root.ports.emplace_back(static_cast<int>(20'000 + mix(digest, choice) % 9'000)));
  }
  return root;
}

}  // namespace coll::detail
