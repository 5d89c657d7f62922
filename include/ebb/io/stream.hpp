#pragma once

#include <span>

#include "ebb/io/async.hpp"

namespace ebb::io {

// Bytes to and from one peer. Operations throw Failure, also when the time is up.
class Stream {
 public:
  virtual ~Stream() = default;

  // Starts the time that the next operations have in all.
  virtual void allow(Duration time) = 0;
  virtual Task<> write(std::string data) = 0;
  // Returns 0 at the end of the stream.
  virtual Task<std::size_t> read(std::span<char> buffer) = 0;
};

}  // namespace ebb::io
