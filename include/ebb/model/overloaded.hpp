#pragma once

namespace ebb {

// The cases of a std::visit.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

}  // namespace ebb
