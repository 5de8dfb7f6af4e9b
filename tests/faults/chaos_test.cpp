#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "../support/catch.hpp"
#include "../support/driven_clock.hpp"
#include "../support/job.hpp"
#include "../support/planned_call.hpp"

// Random programs on the world and on a split of it, as real processes, with one fault or none.
// COLL_TEST_RUNS sets how many.
namespace chaos {
namespace {

using namespace std::chrono_literals;
using coll::errc;
using coll::detail::concat;
using test::call_type;
using test::expect;

enum class fault {
  other_count,
  other_algorithm,
  extra_call,
  skipped_call,
  skipped_before_other_work,  ///< It may deadlock two communicators, with no culprit to find.
  kill,
  stop,
  exception,
  early_exit,
  abort,
  none,
};
constexpr std::size_t faults = 10;

/// For the faults that only a timeout finds.
constexpr std::chrono::seconds short_timeout{1};

struct step {
  bool on_split;
  call_type type;
  std::size_t algorithm;
  std::uint64_t seed;

  [[nodiscard]] bool is_collective() const { return type < call_type::send_recv; }
};

/// What all ranks of a run know.
struct scenario {
  scenario(std::uint64_t from, fault kind) : seed(from), what(kind) {
    std::mt19937_64 random(seed);
    ranks = 2 + static_cast<int>(random() % 7);
    transport = std::array{"shm", "tcp", "mixed"}[random() % 3];
    // Rank 0 is the coordinator, whose loss is the hardest.
    victim = random() % 4 == 0 ? 0 : static_cast<int>(random() % static_cast<unsigned>(ranks));
    colours = random() % 3 == 0 ? 0 : random();
    moment = random() % 30;
    std::array<call_type, 2> last{call_type::send_recv, call_type::send_recv};
    while (steps.size() < 40) {
      step next{random() % 3 == 0, static_cast<call_type>(random() % test::call_types),
                random() % 840, random()};
      if (steps.size() == moment + 1 && what == fault::skipped_call) {
        next.on_split = steps.back().on_split;
        if (!next.is_collective()) continue;
      }
      if (steps.size() == moment && !suits(next)) continue;
      // Nothing can tell a skipped call from one just like it.
      if (next.is_collective() && std::exchange(last[next.on_split], next.type) == next.type)
        continue;
      steps.push_back(next);
    }
  }

  [[nodiscard]] int colour(int rank) const { return static_cast<int>(colours >> rank & 1); }

  /// The world's ranks in a communicator of `rank`'s. A split has them in reverse.
  [[nodiscard]] std::vector<int> members(bool on_split, int rank) const {
    std::vector<int> all;
    for (int other = 0; other < ranks; ++other) {
      if (!on_split || colour(other) == colour(rank))
        all.insert(on_split ? all.begin() : all.end(), other);
    }
    return all;
  }

  [[nodiscard]] bool is_disagreement() const { return what < fault::kill; }

  [[nodiscard]] bool ends_victim() const {
    return what == fault::kill || what == fault::stop || what == fault::early_exit;
  }

  /// Whether a rank ends without destroying its communicators once it has its error, as when
  /// nothing catches that.
  [[nodiscard]] bool terminates(int rank) const {
    return ends_victim() && rank != victim && (seed >> (8 + 2 * rank) & 3) == 0;
  }

  /// Of two ranks that differ, the lower counts as right.
  [[nodiscard]] int culprit() const {
    const std::vector<int> all = members(steps[moment].on_split, victim);
    return is_disagreement() && all.size() == 2 ? all.back() : victim;
  }

  /// Whether the fault itself fails this communicator of `rank`'s. Others fail only when ranks
  /// leave them in consequence.
  [[nodiscard]] bool reaches(bool on_split, int rank) const {
    const bool fails_one = is_disagreement() || what == fault::abort;
    return std::ranges::count(members(on_split, rank), victim) == 1 &&
           (!fails_one || on_split == steps[moment].on_split);
  }

  /// How long after the fault the ranks that it reaches may have their errors.
  [[nodiscard]] std::chrono::milliseconds allowed_latency() const {
    if (what == fault::stop) return test::promised::after_silence_timeout(short_timeout).latest;
    if (what == fault::skipped_before_other_work)
      return test::promised::after_deadline(short_timeout).latest;
    return test::promised::after_fault().latest;
  }

  std::uint64_t seed;
  fault what;
  int ranks;
  const char* transport;
  int victim;
  std::uint64_t colours;
  std::size_t moment;
  std::vector<step> steps;

 private:
  [[nodiscard]] bool suits(const step& next) const {
    using enum call_type;
    if (members(next.on_split, victim).size() == 1) return false;
    if (what > fault::other_algorithm) return !is_disagreement() || next.is_collective();
    return next.type <= broadcast || next.type == reduce_scatter || next.type == all_gather ||
           next.type == gather || next.type == all_to_all;
  }
};

/// In memory that the ranks share, in nanoseconds.
struct stopwatch {
  std::atomic<std::int64_t> injected;
  std::array<std::atomic<std::int64_t>, 8> told;  ///< 0 for a rank that had no error.
  std::array<std::atomic<bool>, 8> told_directly;

  static std::int64_t now() { return std::chrono::steady_clock::now().time_since_epoch().count(); }
};

class rank_program {
 public:
  rank_program(const scenario& given, coll::communicator world, stopwatch& watch)
      : scenario_(given),
        watch_(watch),
        rank_(world.rank()),
        own_(given.seed + 1 + static_cast<std::uint64_t>(rank_)),
        world_(std::move(world)) {}

  /// Returns normally if it ended as it should.
  void run() {
    try {
      split_ = world_.split(scenario_.colour(rank_), -rank_);
      for (std::size_t at = 0; at < scenario_.steps.size(); ++at) {
        if (rank_ == scenario_.victim && at == scenario_.moment &&
            !inject_fault(scenario_.steps[at]))
          continue;
        if (scenario_.what == fault::none) delay_at_random();
        make(scenario_.steps[at]);
        if (own_() % 4 == 0) finish(own_() % (pending_.size() + 1));
      }
      finish(pending_.size());
      on(true).close();
      on(false).close();
    } catch (const coll::error& thrown) {
      watch_.told.at(static_cast<std::size_t>(rank_)) = stopwatch::now();
      watch_.told_directly.at(static_cast<std::size_t>(rank_)) =
          scenario_.reaches(on_split_, rank_);
      check_error(thrown);
      if (scenario_.terminates(rank_)) test::succeed_abruptly();
      return;
    } catch (const std::domain_error&) {
      return;
    }
    // A signal may come too late to matter.
    expect(scenario_.what == fault::none || scenario_.what == fault::kill ||
               scenario_.what == fault::stop,
           "the fault went unnoticed");
  }

 private:
  struct pending_call {
    bool on_split;
    test::planned_call plan;
    std::vector<std::byte> memory = plan.before;
    coll::request request{};
  };

  coll::communicator& on(bool split) {
    on_split_ = split;
    return split && split_ ? *split_ : world_;
  }

  test::planned_call plan(const step& next) {
    const coll::communicator& comm = on(next.on_split);
    return {next.seed,   next.type,   next.algorithm,
            comm.rank(), comm.size(), std::size_t{next.seed % 7 == 0 ? 600'000U : 20'000U}};
  }

  void make(const step& next) {
    pending_call& call = pending_.emplace_back(pending_call{next.on_split, plan(next)});
    coll::communicator& comm = on(next.on_split);
    if (own_() % 3 == 0) {
      call.request = test::issue(comm.async(), call.plan, call.memory.data());
    } else {
      call.request = test::issue(comm.with(coll::automatic{}), call.plan, call.memory.data());
      call.plan.check(call.memory);
    }
  }

  void finish(std::size_t count) {
    for (; count > 0; --count, pending_.pop_front()) {
      on_split_ = pending_.front().on_split;
      pending_.front().request.wait();
      pending_.front().plan.check(pending_.front().memory);
    }
  }

  void delay_at_random() {
    const std::uint64_t lot = own_() % (40 * static_cast<std::uint64_t>(scenario_.ranks));
    const std::chrono::milliseconds time(own_() % 400);
    if (lot == 0) test::pause(time);
    if (lot == 1) test::freeze(time + 1ms);
  }

  /// Returns whether to make the call all the same.
  bool inject_fault(step next) {
    watch_.injected = stopwatch::now();
    switch (scenario_.what) {
      case fault::other_count:
        for (const std::size_t usual = plan(next).in.size; plan(next).in.size == usual;)
          ++next.seed;
        make(next);
        return false;
      case fault::other_algorithm:
        ++next.algorithm;
        make(next);
        return false;
      case fault::extra_call:
        next.type =
            static_cast<call_type>((static_cast<unsigned>(next.type) + 1 + own_() % 15) % 16);
        make(next);
        return true;
      case fault::kill:
      case fault::stop:
        std::thread([&watch = watch_, signal = scenario_.what == fault::kill ? SIGKILL : SIGSTOP,
                     delay = std::chrono::microseconds(own_() % 2000)] {
          test::pause_in_real_time(delay);
          watch.injected = stopwatch::now();
          ::kill(::getpid(), signal);
        }).detach();
        return true;
      case fault::exception: throw std::domain_error("the application's own");
      case fault::early_exit: ::_exit(0);
      case fault::abort: on(next.on_split).abort("chaos"); return true;
      default: return scenario_.what == fault::none;
    }
  }

  void check_error(const coll::error& thrown) const {
    const std::string text = concat("rank ", rank_, " got ", to_string(thrown.code()), " of ",
                                    coll::detail::name_ranks(thrown.ranks()), ": ", thrown.what());
    expect(scenario_.what != fault::none, text);
    if (scenario_.what == fault::skipped_before_other_work && thrown.code() != errc::mismatch)
      return expect(thrown.code() == errc::timeout || thrown.code() == errc::peer_lost, text);

    const std::vector<int> members = scenario_.members(on_split_, rank_);
    const bool is_faulty_communicator = on_split_ == scenario_.steps[scenario_.moment].on_split &&
                                        std::ranges::count(members, scenario_.victim) == 1;
    const errc direct_code = scenario_.is_disagreement()      ? errc::mismatch
                             : scenario_.what == fault::abort ? errc::aborted
                                                              : errc::peer_lost;
    expect(thrown.code() == (is_faulty_communicator ? direct_code : errc::peer_lost), text);
    const auto place = std::ranges::find(members, scenario_.culprit());
    if (place != members.end())
      return expect(thrown.ranks() == std::vector{static_cast<int>(place - members.begin())}, text);
    const std::string origin = concat("(at fault: rank ", scenario_.culprit(), " of the job)");
    expect(text.find(origin) != std::string::npos, text);
  }

  const scenario& scenario_;
  stopwatch& watch_;
  int rank_;
  std::mt19937_64 own_;
  bool on_split_ = false;  ///< Where the latest call was made.
  coll::communicator world_;
  std::optional<coll::communicator> split_;
  std::list<pending_call> pending_;
};

/// Returns how long after the fault the last rank had its error, in seconds.
double run_scenario(const scenario& given) {
  // Without a fault there is nothing to time, and the busy threads would stop a driven clock.
  std::optional<test::driven_clock> clock;
  if (given.what != fault::none) clock.emplace();
  void* const page =
      ::mmap(nullptr, sizeof(stopwatch), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  auto& watch = *new (page) stopwatch{};
  const int held_before = test::count_held() + 1;  // The job's port.
  const auto body = [&](coll::communicator& comm) {
    // Before any warning, whose collection of histories would find what had been missed.
    if (!clock) ::alarm(30);
    const bool is_victim = comm.rank() == given.victim;
    std::jthread busy_thread;
    if (given.what == fault::none && comm.rank() < 3) {
      busy_thread = std::jthread([](const std::stop_token& done) {
        while (!done.stop_requested()) continue;
      });
    }
    rank_program(given, std::move(comm), watch).run();
    expect(test::count_held() == held_before, "it left a descriptor, segment or thread behind");
    if (is_victim && (given.what == fault::kill || given.what == fault::stop)) test::pause(60s);
  };
  const test::outcomes ended =
      test::run_job({test::ranks_as::processes, given.transport}, given.ranks, body,
                    {.timeout = given.what == fault::skipped_before_other_work ? short_timeout : 1h,
                     .silence_timeout = given.what == fault::stop ? short_timeout : 60s,
                     .log = "error"});
  std::vector<std::pair<double, bool>> latencies;
  for (std::size_t rank = 0; rank < watch.told.size(); ++rank) {
    if (watch.told[rank] == 0) continue;
    latencies.emplace_back(static_cast<double>(watch.told[rank] - watch.injected) / 1e9,
                           watch.told_directly[rank]);
  }
  ::munmap(page, sizeof(stopwatch));

  INFO("seed " << given.seed << ", fault " << static_cast<int>(given.what) << " on rank "
               << given.victim << " of " << given.ranks << ", over " << given.transport);
  for (int rank = 0; rank < given.ranks; ++rank) {
    if (rank != given.victim || !given.ends_victim())
      test::require_success({ended[static_cast<std::size_t>(rank)]});
  }
  // A rank that leaves after its error is a new fault to the communicators that were spared.
  std::ranges::sort(latencies);
  double previous = 0;
  for (const auto& [latency, is_direct] : latencies) {
    using seconds = std::chrono::duration<double>;
    const double direct = seconds(given.allowed_latency()).count();
    const double indirect = previous + seconds(test::promised::after_fault().latest).count();
    CHECK(latency <= (is_direct ? direct : std::max(direct, indirect)));
    previous = latency;
  }
  return previous;
}

std::size_t runs(std::size_t otherwise) {
  const char* const given = std::getenv("COLL_TEST_RUNS");
  return given != nullptr ? std::stoul(given) : otherwise;
}

}  // namespace
}  // namespace chaos

TEST_CASE("one fault at a random moment is blamed on its culprit, on every rank", "[chaos]") {
  std::mt19937_64 random(test::seed());
  std::array<double, chaos::faults> slowest{};
  for (std::size_t run = 0; run < chaos::runs(50); ++run) {
    double& worst = slowest[run % chaos::faults];
    worst = std::max(
        worst, chaos::run_scenario({random(), static_cast<chaos::fault>(run % chaos::faults)}));
  }
  std::printf("Seconds until the last rank's error, at worst, by kind of fault:");
  for (const double each : slowest) std::printf(" %.2f", each);
  std::printf("\n");
}

TEST_CASE("pauses and an overloaded machine raise no false alarm", "[chaos][calm]") {
  std::mt19937_64 random(test::seed());
  for (std::size_t run = 0; run < chaos::runs(50) / 10; ++run) {
    chaos::run_scenario({random(), chaos::fault::none});
  }
}
