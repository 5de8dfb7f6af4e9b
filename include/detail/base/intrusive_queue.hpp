#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

// Queues that link their items through the member `next`, so that adding one allocates nothing.
namespace coll::detail {

template <class Item>
class intrusive_queue {
 public:
  [[nodiscard]] Item* front() const { return first_; }

  void push(Item& item) {
    item.next = nullptr;
    (first_ == nullptr ? first_ : last_->next) = &item;
    last_ = &item;
  }

  Item& pop() { return *std::exchange(first_, first_->next); }

  /// Removes the first that `matches`; null if none does.
  template <class Matches>
  Item* extract(const Matches& matches) {
    Item* before = nullptr;
    for (Item* each = first_; each != nullptr; before = each, each = each->next) {
      if (!matches(*each)) continue;
      (before == nullptr ? first_ : before->next) = each->next;
      if (last_ == each) last_ = before;
      return each;
    }
    return nullptr;
  }

  /// Returns whether it was here.
  bool remove(const Item& item) {
    return extract([&item](const Item& each) { return &each == &item; }) != nullptr;
  }

 private:
  Item* first_ = nullptr;
  Item* last_ = nullptr;
};

/// A queue for each value of the items' `key`, in a hash table. It allocates only to grow.
template <class Item>
class keyed_queues {
 public:
  [[nodiscard]] std::size_t size() const { return size_; }

  /// Allocates now what the first few items would.
  void reserve() {
    if (buckets_.empty()) grow();
  }

  void push(Item& item) {
    if (size_++ == buckets_.size()) grow();
    bucket_of(item.key).push(item);
  }

  /// The first with this key; null if there is none.
  Item* find(std::uint64_t key) {
    Item* each = size_ == 0 ? nullptr : bucket_of(key).front();
    while (each != nullptr && each->key != key) each = each->next;
    return each;
  }

  /// The same, and removes it.
  Item* extract(std::uint64_t key) {
    return extract(key, [key](const Item& each) { return each.key == key; });
  }

  /// Returns whether it was here.
  bool remove(const Item& item) {
    return extract(item.key, [&item](const Item& each) { return &each == &item; }) != nullptr;
  }

 private:
  using table = std::vector<intrusive_queue<Item>>;

  static constexpr std::size_t most_kept = 4096;

  template <class Matches>
  Item* extract(std::uint64_t key, const Matches& matches) {
    if (size_ == 0) return nullptr;
    Item* const found = bucket_of(key).extract(matches);
    if (found != nullptr && --size_ == 0 && buckets_.size() > most_kept) buckets_ = table();
    return found;
  }

  /// Every bit of the key counts, since tags are often multiples of a power of two.
  intrusive_queue<Item>& bucket_of(std::uint64_t key) {
    std::uint64_t hash = key * 0x9E3779B97F4A7C15U;
    hash = (hash ^ (hash >> 32)) * 0x9E3779B97F4A7C15U;
    return buckets_[(hash >> 32) & (buckets_.size() - 1)];
  }

  [[gnu::noinline]] void grow() {
    table old(buckets_.empty() ? 4 : 4 * buckets_.size());
    old.swap(buckets_);
    for (auto& bucket : old) {
      while (bucket.front() != nullptr) {
        Item& item = bucket.pop();
        bucket_of(item.key).push(item);
      }
    }
  }

  table buckets_;
  std::size_t size_ = 0;
};

}  // namespace coll::detail
