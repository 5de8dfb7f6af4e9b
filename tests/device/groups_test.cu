// Sends and receives on the device, alone and in groups.

#include <chrono>
#include <span>
#include <vector>

#include "support.cuh"

using test::expect;

DEVICE_TEST(both_ways, "send_recv serves a peer that sends first and receives afterwards") {
  test::require_success(test::run_on_device({mode}, 2, [](test::device_rank& own) {
    const std::size_t count = 700'000;
    const std::span in = own.upload(std::vector<int>(count, own.rank()));
    const std::span out = own.take<int>(count);
    if (own.rank() == 0) {
      coll::send_recv(own.on(), in, 1, out, 1);
    } else {
      coll::send(own.on(), in, 0);
      coll::recv(own.on(), out, 0);
    }
    expect(own.download(out) == std::vector<int>(count, 1 - own.rank()));
  }));
}

DEVICE_TEST(late_sender, "a receive on the device has a deadline") {
  const test::outcomes ended = test::run_on_device({mode}, 2, [](test::device_rank& own) {
    if (own.rank() == 1) return own.meet();
    coll::recv(own.on().within(std::chrono::milliseconds(200)), own.take<int>(1), 1, 5);
    const test::outcome waited = test::attempt([&] { own.gpu.synchronize(own.stream()); });
    own.meet();
    expect(waited.says("recv<int32>(count=1, peer=1, tag=5)"), waited.message);
    own.gpu.check();
  });
  test::require_error(ended[0], coll::errc::timeout, {1});
}

DEVICE_TEST(groups, "the messages of a group progress together in whatever order they are named") {
  for (const char* route : {"shm", "tcp", "registered"}) {
    INFO(route);
    const bool registers = std::string_view(route) == "registered";
    const test::setting how{mode, registers ? "shm" : route};
    test::require_success(test::run_on_device(how, 4, [&](test::device_rank& own) {
      if (registers) own.register_pool();
      // The long ones outgrow the slots, so they would deadlock if they went one at a time.
      const auto& sizes = own.links().sizes();
      const std::size_t most = 3 * static_cast<std::size_t>(sizes.blocks) * sizes.slot_bytes / 4;
      const auto values = [&](int from, int to, std::size_t turn) {
        const std::size_t counts[] = {to == (from + 1) % 4 ? most + 5 : 3000, 0, 7};
        return std::vector<int>(counts[turn], 100 * from + 10 * to + static_cast<int>(turn));
      };
      std::vector<std::span<int>> in;
      std::vector<std::span<int>> out;
      for (std::size_t index = 0; index < 12; ++index) {
        const auto peer = static_cast<int>(index % 4);
        in.push_back(own.upload(values(own.rank(), peer, index / 4)));
        out.push_back(own.take<int>(values(peer, own.rank(), index / 4).size()));
      }
      own.on().group([&](auto& on) {
        for (std::size_t index = 0; index < 12; ++index)
          coll::send(on, in[index], static_cast<int>(index % 4));
        for (std::size_t index = 0; index < 12; ++index)
          coll::recv(on, out[index], static_cast<int>(index % 4));
      });
      for (std::size_t index = 0; index < 12; ++index)
        expect(own.download(out[index]) ==
               values(static_cast<int>(index % 4), own.rank(), index / 4));
    }));
  }
}

DEVICE_TEST(group_meets_singles, "a group serves peers that depend on one another") {
  test::require_success(test::run_on_device({mode}, 6, [](test::device_rank& own) {
    // Rank 0's message goes down a chain, and each rank answers only once it has passed it on.
    const int last = own.size() - 1;
    const std::span token = own.upload(std::vector{own.rank() == 0 ? 42 : 0});
    const std::span answers = own.take<int>(6);
    if (own.rank() != 0) {
      coll::recv(own.on(), token, own.rank() == last ? 0 : own.rank() + 1);
      if (own.rank() != 1) coll::send(own.on(), token, own.rank() - 1);
      coll::send(own.on(), token, 0);
      return own.gpu.synchronize(own.stream());
    }
    own.on().group([&](auto& on) {
      for (int peer = 1; peer <= last; ++peer)
        coll::recv(on, answers.subspan(static_cast<std::size_t>(peer), 1), peer);
      coll::send(on, token, last);
    });
    expect(own.download(answers.subspan(1)) == std::vector(5, 42));
  }));
}

DEVICE_TEST(group_mismatch, "an error in a group names the message that is wrong") {
  const test::outcomes ended = test::run_on_device({mode}, 3, [](test::device_rank& own) {
    const std::span data = own.take<int>(20);
    if (own.rank() == 0) {
      own.on().group([&](auto& on) {
        coll::recv(on, data.first(5), 1);
        coll::recv(on, data.last(6), 2);
      });
    } else {
      coll::send(own.on(), data.first(5), 0);
    }
    coll::barrier(own.on());
    own.gpu.synchronize(own.stream());
  });
  for (const test::outcome& each : ended) test::require_error(each, coll::errc::mismatch, {0, 2});
  CHECK(ended[0].says("recv<int32>(count=6, peer=2, tag=0)"));
}

DEVICE_TEST(lone_send_to_self, "a send to oneself with no receive in its group is refused") {
  const test::outcomes ended = test::run_on_device({mode}, 1, [](test::device_rank& own) {
    own.on().group([&](auto& on) { coll::send(on, own.take<int>(1), 0); });
  });
  test::require_error(ended[0], coll::errc::invalid_argument, {0});
  CHECK(ended[0].says("named itself"));
}
