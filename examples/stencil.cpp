// Heat spreads through a periodic 3-D box by a 27-point stencil, and tracer particles move towards
// the hottest cell around them. A sensor raises an alarm if its cell passes a temperature. Rank 0
// compares all of it with a serial run.
//
//   coll-run -n 6 stencil [ALARM_TEMPERATURE]

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <coll/coll.hpp>

namespace {

using cell = std::array<int, 3>;
using source = std::pair<cell, double>;  // Where heat is added at each step, and how much.
using tracer = std::pair<int, cell>;     // Its number, and where it is.

constexpr cell box{16, 12, 14};
constexpr cell sensor{13, 9, 10};
constexpr int steps = 12;
constexpr int field_tag = 1;
constexpr int tracers_tag = 2;

cell wrapped(const cell& at) {
  return {(at[0] + box[0]) % box[0], (at[1] + box[1]) % box[1], (at[2] + box[2]) % box[2]};
}

/// The cells from `first` up to, but not including, `last`.
struct block {
  cell first, last;

  [[nodiscard]] block grown(int by) const {
    return {{first[0] - by, first[1] - by, first[2] - by},
            {last[0] + by, last[1] + by, last[2] + by}};
  }
  [[nodiscard]] bool contains(const cell& at) const {
    for (std::size_t d = 0; d < 3; ++d) {
      if (at[d] < first[d] || at[d] >= last[d]) return false;
    }
    return true;
  }
  [[nodiscard]] std::size_t extent(std::size_t d) const {
    return static_cast<std::size_t>(last[d] - first[d]);
  }
  void for_each(const auto& visit) const {
    for (int i = first[0]; i < last[0]; ++i) {
      for (int j = first[1]; j < last[1]; ++j) {
        for (int k = first[2]; k < last[2]; ++k) visit(cell{i, j, k});
      }
    }
  }
};

constexpr block whole_box{{}, box};

block around(const cell& at) { return block{at, {at[0] + 1, at[1] + 1, at[2] + 1}}.grown(1); }

/// The temperatures of a block and of one layer of ghost cells, by their place in the box.
struct field {
  explicit field(const block& own)
      : stored(own.grown(1)), values(stored.extent(0) * stored.extent(1) * stored.extent(2)) {}

  double& operator()(const cell& at) {
    std::size_t index = 0;
    for (std::size_t d = 0; d < 3; ++d)
      index = index * stored.extent(d) + static_cast<std::size_t>(at[d] - stored.first[d]);
    return values[index];
  }

  block stored;
  std::vector<double> values;
};

/// Cuts the box into one block for each rank.
struct decomposition {
  explicit decomposition(int size) {
    for (int factor = size; factor > 1; --factor) {
      // Each prime factor, from the largest, goes to the dimension with the fewest ranks.
      bool is_prime = true;
      for (int by = 2; by * by <= factor; ++by) is_prime &= factor % by != 0;
      for (; is_prime && size % factor == 0; size /= factor)
        *std::ranges::min_element(ranks) *= factor;
    }
  }

  [[nodiscard]] block block_of(int rank) const {
    block own{};
    for (std::size_t d = 3; d-- > 0; rank /= ranks[d]) {
      own.first[d] = rank % ranks[d] * box[d] / ranks[d];
      own.last[d] = (rank % ranks[d] + 1) * box[d] / ranks[d];
    }
    return own;
  }
  [[nodiscard]] int owner_of(const cell& at) const {
    int rank = 0;
    for (std::size_t d = 0; d < 3; ++d)
      rank = rank * ranks[d] + ((at[d] + 1) * ranks[d] - 1) / box[d];
    return rank;
  }

  cell ranks{1, 1, 1};
};

// The physics, which the serial run shares.

double next_temperature(auto& temperature, const cell& at, const std::vector<source>& sources) {
  double sum = 0;
  around(at).for_each([&](const cell& each) { sum += temperature(each); });
  for (const auto& [place, heat] : sources) sum += place == at ? 27 * heat : 0;
  return sum / 27;
}

cell hottest_around(auto& temperature, const cell& at) {
  cell best = at;
  around(at).for_each([&](const cell& each) {
    if (temperature(each) > temperature(best)) best = each;
  });
  return wrapped(best);
}

std::vector<tracer> first_tracers(const block& own) {
  std::vector<tracer> tracers;
  own.for_each([&](const cell& at) {
    const int number = (at[0] * box[1] + at[1]) * box[2] + at[2];
    if (number % 11 == 0) tracers.emplace_back(number, at);
  });
  return tracers;
}

struct state {
  field temperature;
  std::vector<tracer> tracers;
  int alarm_step = -1;
};

state run_serially(const std::vector<source>& sources, double limit) {
  state now{field(whole_box), first_tracers(whole_box)};
  field next(whole_box);
  const auto periodic = [&](const cell& at) { return now.temperature(wrapped(at)); };
  for (int step = 0; step < steps; ++step) {
    whole_box.for_each([&](const cell& at) { next(at) = next_temperature(periodic, at, sources); });
    for (tracer& each : now.tracers) each.second = hottest_around(periodic, each.second);
    std::swap(now.temperature, next);
    if (now.alarm_step < 0 && now.temperature(sensor) > limit) now.alarm_step = step;
  }
  return now;
}

/// A rank knows where its tracers go, but not which ranks have some for it.
void move_tracers(coll::communicator& comm, const decomposition& layout, state& now) {
  std::map<int, std::vector<tracer>> leaving;
  for (const auto& [number, at] : std::exchange(now.tracers, {})) {
    const cell to = hottest_around(now.temperature, at);
    const int owner = layout.owner_of(to);
    (owner == comm.rank() ? now.tracers : leaving[owner]).emplace_back(number, to);
  }
  for (const auto& arrived : coll::sparse_all_to_all(comm, leaving))
    now.tracers.insert(now.tracers.end(), arrived.data.begin(), arrived.data.end());
}

/// Returns this rank's part of the last state. Only rank 0's has the step of the alarm.
state run(coll::communicator& comm, const decomposition& layout, const std::vector<source>& sources,
          double limit) {
  const block own = layout.block_of(comm.rank());
  const block inner = own.grown(-1);
  state now{field(own), first_tracers(own)};
  field next(own);
  coll::halo<double> halo(
      comm, {next.stored.extent(0), next.stored.extent(1), next.stored.extent(2)},
      {.ranks = layout.ranks, .ghosts = {1, 1, 1}, .periodic = {true, true, true}});

  // Rank 0 listens for an alarm that may never come. Its tag is the step.
  coll::communicator alarms = comm.split(0);
  double reading = 0;
  coll::request alarm;
  if (comm.rank() == 0)
    alarm = coll::recv(alarms.async(), reading, coll::any_source, coll::any_tag);
  bool has_raised = false;

  for (int step = 0; step < steps; ++step) {
    const auto update = [&](const cell& at) {
      next(at) = next_temperature(now.temperature, at, sources);
    };
    halo.start(now.temperature.values);
    inner.for_each(update);  // These need no ghost cell.
    halo.wait();
    own.for_each([&](const cell& at) {
      if (!inner.contains(at)) update(at);
    });
    move_tracers(comm, layout, now);
    std::swap(now.temperature, next);

    if (!has_raised && own.contains(sensor) && now.temperature(sensor) > limit) {
      coll::send(alarms, now.temperature(sensor), 0, step);
      has_raised = true;
    }
  }

  if (!coll::all_reduce(comm, has_raised, coll::logical_or{})) {
    alarm.cancel();
  } else if (comm.rank() == 0) {
    const coll::message_status from = alarm.status();
    std::printf("alarm from rank %d: %g at step %d\n", from.source, reading, from.tag);
    now.alarm_step = from.tag;
  }
  return now;
}

/// On rank 0: compares each rank's block as soon as it has come.
bool fields_agree(coll::communicator& comm, const decomposition& layout, field& serial) {
  std::vector<field> parts;
  std::vector<coll::request> requests;
  parts.reserve(static_cast<std::size_t>(comm.size()));
  for (int rank = 0; rank < comm.size(); ++rank) {
    field& part = parts.emplace_back(layout.block_of(rank));
    requests.push_back(coll::recv(comm.async(), part.values, rank, field_tag));
  }
  bool agree = true;
  for (std::size_t left = parts.size(); left > 0; --left) {
    field& part = parts[coll::wait_any(requests)];
    part.stored.grown(-1).for_each([&](const cell& at) { agree &= part(at) == serial(at); });
  }
  return agree;
}

/// On rank 0, which does not know how many tracers each rank has.
std::vector<tracer> collect_tracers(coll::communicator& comm) {
  std::vector<tracer> all;
  for (int left = comm.size(); left > 0; --left) {
    const coll::message_status next = coll::probe(comm, coll::any_source, tracers_tag);
    std::vector<tracer> some(next.count);
    coll::recv(comm, some, next.source, tracers_tag);
    all.insert(all.end(), some.begin(), some.end());
  }
  std::ranges::sort(all);
  return all;
}

}  // namespace

int main(int argc, char** argv) try {
  coll::communicator comm = coll::connect();
  const double limit = argc > 1 ? std::stod(argv[1]) : 1.0;
  const decomposition layout(comm.size());

  // Only rank 0 has the input, as if it had read a file.
  std::vector<source> sources;
  if (comm.rank() == 0) sources = {{{0, 0, 0}, 100.0}, {{7, 5, 6}, 60.0}, {{11, 8, 9}, 80.0}};
  coll::broadcast_resize(comm, sources, 0);

  state last = run(comm, layout, sources, limit);

  std::pair hottest(0.0, cell{});
  layout.block_of(comm.rank()).for_each([&](const cell& at) {
    hottest = std::max(hottest, std::pair(last.temperature(at), at));
  });
  hottest = coll::all_reduce(comm, hottest, coll::max{});

  std::array sends{coll::send(comm.async(), last.temperature.values, 0, field_tag),
                   coll::send(comm.async(), last.tracers, 0, tracers_tag)};
  bool right = false;
  if (comm.rank() == 0) {
    state serial = run_serially(sources, limit);
    right = fields_agree(comm, layout, serial.temperature);
    right &= collect_tracers(comm) == serial.tracers;
    right &= last.alarm_step == serial.alarm_step;
    right &= hottest.first == std::ranges::max(serial.temperature.values);
    const auto& [peak, at] = hottest;
    std::printf("%s; hottest is %g at (%d, %d, %d): %s\n",
                last.alarm_step < 0 ? "no alarm" : "one alarm", peak, at[0], at[1], at[2],
                right ? "the same as a serial run" : "WRONG");
  }
  coll::wait_all(sends);
  coll::broadcast(comm, right, 0);
  comm.close();
  return right ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
