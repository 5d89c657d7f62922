#pragma once

#include <string>

#if __has_include(<catch2/catch_all.hpp>)
#include <catch2/catch_all.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include "ebb/backends/registry.hpp"

namespace ebb::test {

// The message of what the function throws, or "".
template <class Function>
std::string error_of(const Function& function) {
  try {
    function();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "";
}

inline policy::Policy parse_policy(const std::string& text) {
  return policy::parse(text, "/etc/ebb/ebb.yaml", backends::schema());
}

}  // namespace ebb::test

#define CHECK_HAS(text, part)                 \
  do {                                        \
    const std::string whole_text = (text);    \
    INFO(whole_text);                         \
    CHECK(ebb::contains(whole_text, (part))); \
  } while (false)
