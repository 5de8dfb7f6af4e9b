// A libFuzzer target for all that parses bytes from another process before it is trusted, and for
// the monitors' messages. The first byte picks the parser.

#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include <coll/connect.hpp>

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

void read_claims(std::string_view bytes) {
  std::vector<hello> claims{
      {.token = "", .size = 4, .transport = "auto", .process = "", .nonce = ""}};
  for (const std::string_view frame : cut_frames(bytes)) {
    if (const auto guest = hello::parse(frame)) claims.push_back(*guest);
  }
  const std::optional<verdict> found = review_claims(claims);
  if (found && !std::ranges::is_sorted(found->ranks)) std::abort();
}

void read_others(std::string_view bytes) {
  static_cast<void>(stage_frame::parse(bytes));
  const auto caller = greeting::admit(bytes, "s", 1, 4);
  if (caller && (caller->secret != "s" || caller->caller < 0 || caller->caller > 3)) std::abort();
  member_card card;
  if (decode(bytes, card))
    static_cast<void>(address(card.monitor).text() + as_text(count_cores({card.cores})));
  invitation invited;
  static_cast<void>(decode(from_hex(pmi_field(bytes, "value")), invited));
  static_cast<void>(first_host(bytes));
  if (from_hex(to_hex(bytes)) != bytes) std::abort();
}

void read_stream(std::string_view bytes) {
  std::array<int, 2> ends{};
  checked(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), "socketpair");
  static asio::io_context io;
  const auto line = std::make_shared<connection>(io, descriptor(ends[0]));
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

/// Each frame's first byte says which of four ranks sent it. What the hub tells its own rank must
/// parse.
void hear_at_hub(std::string_view bytes) {
  static asio::io_context io;
  static const std::vector<member_card> members(4);
  {
    hub court(io, 0, members, pulse::of(seconds(60), 4), [](const std::string& frame) {
      const std::optional<notice> told = notice::parse(frame);
      if (!told) std::abort();
    });
    for (const std::string_view frame : cut_frames(bytes)) {
      if (!frame.empty()) court.hear(frame.front() & 3, frame.substr(1));
      static_cast<void>(notice::parse(frame));
    }
    static_cast<void>(court.roll.brief());
  }
  io.restart();
  io.poll();
}

std::string framed(const std::string& bytes) { return static_cast<char>(bytes.size()) + bytes; }

/// One well-formed input for each parser, to start from.
std::vector<std::string> seeds() {
  const roster everyone = roster::of({0, 1, 2, 3});
  const auto told = [](std::uint64_t hash) { return testimony{5, "w", {{1, hash, "f()", "a:1"}}}; };
  const complaint late{5, coll::errc::timeout, 2, 1, false, "coll: late", -1, 1};
  std::string inquiry =
      "\3" + framed("\1" + encode(topic::stall, stall{told(1), 2, false, true}, everyone)) +
      framed("\1" + encode(topic::complaint, late, everyone)) +
      framed("\2" + encode(topic::will, departure{2, fate::left, {told(1)}})) +
      framed("\3" + encode(topic::departures, std::vector{departure{3, fate::died, {}}}));
  for (const char rank : {'\0', '\1', '\2'})
    inquiry += framed(rank + encode(topic::testimony, told(1)));
  std::string poll = "\3";
  for (const int round : {-1, 0}) {
    for (const char rank : {'\0', '\1', '\2', '\3'})
      poll += framed(
          rank + encode(topic::ballot, ballot{5, 6, everyone, stance::willing, round, everyone}));
  }
  poll += framed("\1" + encode(topic::incident, incident{5, everyone, everyone, "x"})) +
          framed("\2" + encode(topic::losses, fate::silent, roster::of({2})));
  return {'\0' + framed(encode(hello{.token = "t",
                                     .rank = 1,
                                     .size = 4,
                                     .transport = "auto",
                                     .process = "p",
                                     .nonce = "n"})),
          "\1" + encode(greeting{"s", 0, 1, 7}),
          "\1" + encode(stage::round, std::vector<std::string>{"a", "b"}),
          "\1cmd=get_result rc=0 value=" + to_hex(encode(invitation{{}, "t", {"a"}})),
          "\2" + encode(std::string("frame")),
          inquiry,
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
  constexpr std::array parsers{read_claims, read_others, read_stream, hear_at_hub};
  if (size != 0)
    parsers[data[0] % parsers.size()]({reinterpret_cast<const char*>(data) + 1, size - 1});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
