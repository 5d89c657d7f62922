#include "backends/dask/messages.hpp"

#include "backends/dask/port.hpp"
#include "check.hpp"
#include "ebb/io/msgpack.hpp"

namespace ebb::test {
namespace {

using namespace std::string_literals;
using io::Json;

}  // namespace

TEST_CASE("a message is read as it was framed, and no part of one is") {
  const Json message{{"op", "identity"}, {"list", {1, -2, 0.5, nullptr, true, std::string(70'000, 'x')}}};
  const std::string bytes = dask::frame_message(message);
  CHECK(dask::read_length(bytes) == bytes.size() - 8);
  CHECK(dask::read_message(bytes.substr(8)) == message);
  for (std::size_t size = 0; size < 60; ++size)
    CHECK(!error_of([&] { dask::read_message(bytes.substr(8, size)); }).empty());
}

TEST_CASE("tuple keys are kept as text, and pickles are never read") {
  CHECK(io::parse_msgpack("\x83\x92\xa1k\x01\x02\x07\x08\xa1p\xc4\x02\x80\x05"s, "it") ==
        Json{{R"(["k",1])", 2}, {"p", nullptr}});
}

TEST_CASE("a shuffle counts from its first transfer until its barrier is released") {
  const auto shuffling = [](const char* barrier, const char* transfer) {
    return dask::read_shuffling(
        {{"shuffle-barrier", {{barrier, 1}}}, {"load-rechunk-transfer", {{transfer, 1}}}});
  };
  CHECK(!shuffling("waiting", "waiting"));
  CHECK(shuffling("waiting", "processing"));
  CHECK(shuffling("waiting", "memory"));
  CHECK(shuffling("memory", "released"));
  CHECK(!shuffling("released", "processing"));
}

TEST_CASE("a scheduler's address is read as Dask reads it") {
  const auto text = [](const char* address) { return dask::PortAddress::parse(address).text(); };
  CHECK(text("head") == "tcp://head:8786");
  CHECK(text("head:80") == "tcp://head:80");
  CHECK(text("TLS://[::1]:9") == "tls://[::1]:9");
  CHECK_HAS(error_of([&] { text("ucx://head:1"); }), "expected an address");
}

}  // namespace ebb::test
