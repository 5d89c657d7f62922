#pragma once

#include <rapidcheck.h>

namespace ebb::test {

inline int pick(int least, int most) { return *rc::gen::resize(100, rc::gen::inRange(least, most + 1)); }

// The same cases each run, unless RC_PARAMS asks for others, as in "seed=7 max_success=10000".
template <class Property>
bool holds(const std::string& name, const Property& property) {
  ::setenv("RC_PARAMS", "seed=1 max_success=300", 0);
  return rc::check(name, property);
}

}  // namespace ebb::test
