#include "check.hpp"
#include "property.hpp"
#include "world.hpp"

namespace ebb::test {

TEST_CASE("one plan starts all that is missing, and later ones nothing more") {
  CHECK(holds("one step", [] {
    World world(
        "max: 99, shapes: {a: {cores: 2, memory: 4Gi, price: 1}, b: {cores: 8, memory: 16Gi, price: 3.5}, "
        "c: {cores: 16, memory: 64Gi, price: 9}}");
    for (int kinds = pick(1, 6); kinds > 0; --kinds)
      world.submit(pick(1, 4), 1h, {pick(1, 9) * one_core, pick(0, 20) * mebibyte * 1024});
    world.run(500ms);
    const auto started = world.starts.size();
    world.run(5s);
    RC_LOG() << world.journal;
    RC_ASSERT(world.starts.size() == started);
  }));
}

}  // namespace ebb::test
