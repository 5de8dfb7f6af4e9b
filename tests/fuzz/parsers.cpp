// A libFuzzer target for all that parses bytes from another process before it is trusted, and for
// the monitors' messages. The first byte picks the parser.

#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include <detail/config/launchers.hpp>
#include <detail/os/machine.hpp>
#include <net/bootstrap/handshake.hpp>
#include <net/bootstrap/pmi.hpp>
#include <net/bootstrap/root_endpoint.hpp>
#include <net/monitor/coordinator.hpp>
#include <net/socket/greeting.hpp>

namespace {

using namespace coll::detail;

/// Each is a byte of length, and then that many.
std::vector<std::string_view> cut_frames(std::string_view bytes) {
  std::vector<std::string_view> frames;
  while (!bytes.empty()) {
    frames.push_back(bytes.substr(1, static_cast<unsigned char>(bytes.front())));
    bytes.remove_prefix(frames.back().size() + 1);
  }
  return frames;
}

void read_hellos(std::string_view bytes) {
  hello_list hellos;
  hellos.append() = {.token = "", .size = 4, .transport = "auto", .process = "", .nonce = ""};
  for (const std::string_view frame : cut_frames(bytes)) {
    if (hello read; read.parse(frame)) hellos.append(read);
  }
  const std::optional<diagnosis> found = check_hellos(hellos);
  if (found && !std::ranges::is_sorted(found->ranks)) std::abort();
}

void read_others(std::string_view bytes) {
  static_cast<void>(stage_frame().parse(bytes));
  if (greeting from;
      from.parse(bytes, "s", 1, 4) && (from.secret != "s" || from.caller < 0 || from.caller > 3))
    std::abort();
  member_info info;
  if (decode(bytes, info))
    static_cast<void>(address(info.monitor).text() + concat(count_cores({info.cores})));
  endpoint_offer offer;
  static_cast<void>(decode(from_hex(pmi_field(bytes, "value")), offer));
  static_cast<void>(first_host(bytes));
  if (from_hex(to_hex(bytes)) != bytes) std::abort();
}

void read_stream(std::string_view bytes) {
  std::array<int, 2> ends{};
  checked(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), "socketpair");
  static asio::io_context io;
  const auto line = connection<>::adopt(io, descriptor(ends[0]));
  line->receive(
      300,
      [](std::string_view frame) {
        if (frame.size() > 300) std::abort();
      },
      nullptr);
  static_cast<void>(::send(descriptor(ends[1]).get(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
  io.restart();
  io.run();
}

template <class... Fields>
bool holds(std::string_view frame) {
  return std::apply([&](Fields... each) { return decode(frame.substr(1), each...); },
                    std::tuple<Fields...>());
}

/// Whether it is a well-formed frame from a coordinator.
bool is_for_a_member(std::string_view frame) {
  topic about{};
  if (!decode(frame, about)) return false;
  switch (about) {
    case topic::hash_request:
    case topic::no_senders:
    case topic::history_request: return holds<std::uint64_t>(frame);
    case topic::diagnosis: return holds<std::uint64_t, diagnosis>(frame);
    case topic::warning: return holds<std::string>(frame);
    case topic::vote_request: return holds<std::uint64_t, std::uint64_t>(frame);
    case topic::shrink_decision: return holds<shrink_decision>(frame);
    case topic::departures: return holds<std::vector<departure>>(frame);
    case topic::losses: return holds<exit_kind, rank_list>(frame);
    case topic::exit_notice: return holds<departure>(frame);
    case topic::fault_notice: return holds<fault_notice>(frame);
    case topic::link_query: return holds<link_query>(frame);
    default: return false;
  }
}

/// Each frame's first byte says which of four ranks sent it. What the coordinator tells its own
/// rank must parse.
void receive_at_coordinator(std::string_view bytes) {
  static asio::io_context io;
  member_table members;
  while (members.size() < 4) members.append().silence = 60;
  {
    coordinator<> subject(io, 0, members, [](std::string_view frame) {
      if (!is_for_a_member(frame)) std::abort();
    });
    for (const std::string_view frame : cut_frames(bytes)) {
      if (!frame.empty()) subject.receive(frame.front() & 3, frame.substr(1));
      static_cast<void>(is_for_a_member(frame));
    }
    static_cast<void>(subject.ranks.departures_frame(nullptr));
  }
  io.restart();
  io.poll();
}

std::string framed(const std::string& bytes) { return static_cast<char>(bytes.size()) + bytes; }

/// One well-formed input for each parser, to start from.
std::vector<std::string> seeds() {
  const rank_list everyone = rank_list::of({0, 1, 2, 3});
  const auto told = [](std::uint64_t hash) {
    return rank_history{5, "w", {{1, hash, "f()", "a:1"}}};
  };
  const fault_report late{5, coll::errc::timeout, 2, 1, false, "coll: late", -1, 1};
  std::string fault =
      "\3" + framed("\1" + encode(topic::stall, stall{told(1), 2, false, true}, everyone)) +
      framed("\1" + encode(topic::fault_report, late, everyone)) +
      framed("\2" + encode(topic::exit_notice, departure{2, exit_kind::left, {told(1)}})) +
      framed("\3" + encode(topic::departures, std::vector{departure{3, exit_kind::died, {}}}));
  for (const char rank : {'\0', '\1', '\2'})
    fault += framed(rank + encode(topic::rank_history, told(1)));
  std::string poll = "\3";
  for (const int round : {-1, 0}) {
    for (const char rank : {'\0', '\1', '\2', '\3'})
      poll += framed(rank +
                     encode(topic::shrink_vote,
                            shrink_vote{5, 6, everyone, shrink_status::waiting, round, everyone}));
  }
  poll += framed("\1" + encode(topic::link_query, link_query{5, 5, 1, 0, 9})) +
          framed("\1" + encode(topic::fault_notice, fault_notice{5, everyone, everyone, "x"})) +
          framed("\2" + encode(topic::losses, exit_kind::silent, rank_list::of({2})));
  return {'\0' + framed(encode(hello{.token = "t",
                                     .rank = 1,
                                     .size = 4,
                                     .transport = "auto",
                                     .process = "p",
                                     .nonce = "n"})),
          "\1" + encode(greeting{"s", 0, 1, 7}),
          "\1" + encode(stage::round, std::vector<std::string>{"a", "b"}),
          "\1cmd=get_result rc=0 value=" + to_hex(encode(endpoint_offer{{}, "t", {"a"}})),
          "\2" + encode(std::string("frame")),
          fault,
          poll};
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t most, unsigned seed) {
  static const std::vector<std::string> known = seeds();
  if (seed % 64 != 0) return LLVMFuzzerMutate(data, size, most);
  return known[seed / 64 % known.size()].copy(reinterpret_cast<char*>(data), most);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  constexpr std::array parsers{read_hellos, read_others, read_stream, receive_at_coordinator};
  if (size != 0)
    parsers[data[0] % parsers.size()]({reinterpret_cast<const char*>(data) + 1, size - 1});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
