#include "check.hpp"
#include "ebb/model/hostlist.hpp"
#include "ebb/model/naming.hpp"
#include "ebb/model/units.hpp"

namespace ebb::test {

TEST_CASE("durations and sizes need a unit") {
  CHECK(parse_duration("1h30m") == 90min);
  CHECK(parse_duration("1h 30m") == 90min);
  CHECK(parse_duration("500ms") == 500ms);
  CHECK(parse_duration("1.5 S") == 1500ms);
  for (const char* bad : {"90", "", "m", "-1s", "1x", "1h30", "1e9d", "99999999d", "1..2s"})
    CHECK_THROWS(parse_duration(bad));
  CHECK(parse_size("4GiB") == parse_size("4Gi"));
  CHECK(parse_size("4 gb") == 4'000'000'000);
  CHECK(parse_size("1.5Mi") == 1572864);
  for (const char* bad : {"4", "lots", "", "4iB", "-1Gi", "9999999PB"}) CHECK_THROWS(parse_size(bad));
  CHECK(parse_cores("500m") == parse_cores("0.5"));
  CHECK(format_duration(5430s) == "1h30m");
  CHECK(format_duration(59900ms) == "1m");
}

TEST_CASE("host lists expand and compress") {
  CHECK(expand_hostlist("a-[1-2,05],b") == Names{"a-1", "a-2", "a-05", "b"});
  CHECK(expand_hostlist("r[1-2]n[09-10]") == Names{"r1n09", "r1n10", "r2n09", "r2n10"});
  for (const char* list : {"a-[1-3,7],b,c[08-11]", "n[9-10]", "x", "a1,b1", "n[1,01]"}) {
    CHECK(compress_hostlist(expand_hostlist(list)) == list);
  }
  for (const char* bad :
       {"a[", "a[2-1]", "a[x]", "a b", "a,,b", "-a", "a[1-9999999]", "[1-1001][1-1000]", "a;b"}) {
    CHECK_THROWS(expand_hostlist(bad));
  }
}

TEST_CASE("a name proves its owner and pool") {
  const Naming ours("a", "b-c");
  const std::string name = ours.make("Big_GPU", 7);
  CHECK(ours.owns(name));
  CHECK(ours.shape_in(name) == "big-gpu");
  CHECK_FALSE(Naming("a-b", "c").owns(name));
  CHECK_FALSE(ours.owns("a-b-c-big-gpu-backup"));
  CHECK(Naming("other", "b-c").is_rival(name));
  CHECK_FALSE(Naming("a", "other").is_rival(name));
  const std::string longest(63, 'x');
  CHECK(Naming(longest, longest).make(longest, 1).size() <= 63);
  // Workers that are running bear names made by earlier releases.
  CHECK(Naming("head1", "batch").make("small", 1) == "head1-batch-small-q3w7smv913m9");
}

}  // namespace ebb::test
