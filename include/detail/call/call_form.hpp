#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "../reduce/operator_traits.hpp"
#include "../reduce/padding.hpp"
#include "../reduce/type_names.hpp"
#include "../schedule/chooser.hpp"
#include "../schedule/collective_rules.hpp"
#include "../state/signature.hpp"

// A collective call without its types, so that the code that checks and runs it is compiled once.
namespace coll::detail {

/// A collective's arguments as the caller gave them.
struct arguments {
  struct side {
    std::byte* data = nullptr;
    std::size_t size = 0;  ///< In elements, as are the counts and displacements.
    std::span<const std::size_t> counts{};
    std::span<const std::size_t> displacements{};
    bool displaced = false;
  };

  side input{};
  side output{};
  int root = 0;
  const std::byte* init = nullptr;
};

/// What is known of a call at compile time.
struct call_form {
  call_kind kind;
  call_rules rules;
  std::size_t element;
  bool ordered;
  bool widens;
  std::uint32_t (*schedule)(const call_shape&);
  algorithm_list (*algorithms)();  ///< Null unless the policy chooses from several.
};

template <class Collective, class T, class Op, class Policy, class Moved>
constexpr call_kind kind_of() {
  constexpr call_rules rules = Collective::rules;
  if (rules.internal) return hashed({.collective = rules.name});
  constexpr bool typed = rules.gives != meaning::nothing;
  return hashed({.collective = rules.name,
                 .type = typed ? type_name<T> : "",
                 .element_size = typed ? sizeof(T) : 0,
                 .op = operator_name<unwrapped<Op>>(),
                 .algorithm = Policy::name,
                 .built_in_op = built_in<unwrapped<Op>> || !rules.reduces(),
                 .elementwise = !std::same_as<operand_of<T, Op>, T>,
                 .commutative = commutes<Op, T>,
                 .rooted = rules.is_rooted(),
                 .counted = !typed || rules.cut == cutting::pairs ? counting::none
                            : rules.uneven                        ? counting::listed
                                                                  : counting::single,
                 .clear_padding = padding_clearer<Moved>});
}

/// The call shows a `T`, and moves elements of type `Moved`.
template <class Collective, class Algo, class T, class Op, class Moved = T>
inline constexpr call_form form_of{
    kind_of<Collective, T, Op, typename Collective::template policy<Algo>, Moved>(),
    Collective::rules,
    sizeof(Moved),
    !commutes<Op, T>,
    widens<operand_of<T, Op>, unwrapped<Op>>,
    &schedule_of<Algo, typename Collective::template policy<Algo>>,
    algorithms_of<typename Collective::template policy<Algo>>};

/// Arguments that outlive the caller's counts and `init`.
class kept_arguments {
 public:
  kept_arguments(const arguments& given, std::size_t element) : view_(given) {
    const auto lists = {&view_.input.counts, &view_.input.displacements, &view_.output.counts,
                        &view_.output.displacements};
    for (const auto* list : lists) numbers_.insert(numbers_.end(), list->begin(), list->end());
    const std::size_t* next = numbers_.data();
    for (auto* list : lists) {
      *list = {next, list->size()};
      next += list->size();
    }
    if (given.init == nullptr) return;
    init_.assign(given.init, given.init + element);
    view_.init = init_.data();
  }
  kept_arguments(kept_arguments&&) = default;
  kept_arguments& operator=(kept_arguments&&) = delete;
  ~kept_arguments() = default;

  [[nodiscard]] const arguments& view() const { return view_; }

 private:
  arguments view_;
  std::vector<std::size_t> numbers_;
  std::vector<std::byte> init_;
};

}  // namespace coll::detail
