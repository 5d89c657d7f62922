#include <boost/algorithm/string/replace.hpp>

#include "backends/dask/arguments.hpp"
#include "check.hpp"
#include "ebb/policy/command_line.hpp"

namespace ebb::test {
namespace {

const std::string clean_policy = R"(state_dir: state
pools:
  work:
    probe: {type: dask, url: "http://127.0.0.1:8787"}
    scaler: {type: process, command: [dask, worker, "{scheduler}"]}
    max: 4
    scale_down: {grace: 90s}
    shapes:
      small: {cores: 2, memory: 4GiB}
)";

std::string errors_with(const std::string& from, const std::string& to) {
  return error_of([&] { parse_policy(boost::replace_first_copy(clean_policy, from, to)); });
}

}  // namespace

TEST_CASE("a policy reads the same however it was saved") {
  const std::string crlf = boost::replace_all_copy(clean_policy, "\n", "\r\n");
  for (const auto& text :
       {clean_policy, crlf, boost::replace_all_copy("# title\n" + clean_policy, "\n", "\r"),
        "\xef\xbb\xbf" + crlf, "---\n" + clean_policy + "...\n", "# title\n\n" + clean_policy + "---\n",
        boost::replace_all_copy(clean_policy, "dask, url", "Dask, url")}) {
    const auto policy = parse_policy(text);
    CHECK(policy.state_dir == "/etc/ebb/state");
    const auto& shape = policy.pools.at(0)->shapes.at(0);
    CHECK(shape.size == Resources{2000, 4096 * mebibyte});
    CHECK(shape.scale_down.grace == 90s);
  }
}

TEST_CASE("each mistake in a policy names its line") {
  const std::vector<std::array<std::string, 3>> mistakes{
      {"grace:", "grase:", ":7: unknown key 'grase' in scale_down; did you mean 'grace'?"},
      {"max: 4", "max: 4\n    max: 5", ":7: duplicate key 'max'"},
      {"90s", "90", ":7: grace: '90' needs a unit"},
      {"max: 4", "max: -4", ":6: max: '-4' is not a whole number"},
      {"max: 4", "max:", ":6: max: the value is missing"},
      {"max: 4", "min: 1", ":3: work: 'max' is required"},
      {"max: 4", "max: 4\n    min: 5", ":7: min: 5 is above max"},
      {"type: dask", "type: ray", ":4: type: unknown value 'ray'; expected one of dask, slurm"},
      {"4GiB", "lots", ":9: memory: 'lots' is not a size"},
      {"http://", "", ":4: url: expected a URL"},
      {"http://", "http://me:hunter2@", ":4: url: the URL may hold neither credentials"},
      {"{scheduler}", "{schedular}",
       ":5: command: unknown placeholder {schedular}; did you mean 'scheduler'?"},
      {"\"{scheduler}\"", "{scheduler}", ":5: command: expected one value, not a map; put quotes"},
      {"[dask, worker, \"{scheduler}\"]", "dask worker", ":5: command: a command is a list"},
      {"type: process, command: [", "type: command, stop: [x], start: [", ":5: scaler: 'list' is required"},
      {"    max", "\tmax", ":6: this line is indented with a tab"},
      {"max: 4", "max: \"4", ":6: a quote is not closed"},
      {"pools:", "---\npools:", ":3: a second YAML document"},
      {"  work:", "  ../work:", ":3: ../work: a name is"},
  };
  for (const auto& [from, to, expected] : mistakes)
    CHECK_HAS(errors_with(from, to), "/etc/ebb/ebb.yaml" + expected);
  CHECK(lines(errors_with("max:", "mxa:")).size() == 1);
  CHECK_HAS(error_of([] { parse_policy(""); }), ":1: the policy: 'pools' is required");
}

TEST_CASE("a policy past a limit is refused") {
  std::string bomb = "a0: &a0 [x, x]\n";
  for (int i = 1; i < 30; ++i) bomb += fmt::format("a{0}: &a{0} [*a{1}, *a{1}]\n", i, i - 1);
  CHECK_HAS(error_of([&] { parse_policy(bomb); }), "100000 values");
  CHECK_HAS(error_of([] { parse_policy("a: &a [*a]"); }), "deeper than 32");
  CHECK_HAS(error_of([] { parse_policy(std::string(5000, '[')); }), "deeper than 32");
  CHECK_HAS(error_of([] { policy::load("/dev/zero", backends::schema()); }), "larger than 1MiB");
}

TEST_CASE("anchors and merge keys share settings, and a stored pool reads back") {
  const auto policy = parse_policy(boost::replace_first_copy(clean_policy, "work:", "work: &base") +
                                   "  more: {<<: *base, max: 9}\n");
  const auto& more = *policy.pools.at(1);
  const auto again = policy::parse_pool(more.name, more.definition, more.file, backends::schema());
  CHECK(again->max == 9);
  CHECK(again->shapes.at(0).version == policy.pools[0]->shapes[0].version);
}

TEST_CASE("every example policy is valid") {
  int examples = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator(EBB_SOURCE_DIR "/config")) {
    if (file.path().filename() != "ebb.yaml") continue;
    CHECK(error_of([&] { policy::load(file, backends::schema()); }).empty());
    ++examples;
  }
  CHECK(examples >= 4);
}

TEST_CASE("a placeholder's value stays text") {
  CHECK(policy::expand("{name} ${name} {x} {{pool}}", {{"name", "{pool}"}, {"pool", "p"}}) ==
        "{pool} ${name} {x} {p}");
}

TEST_CASE("a Dask worker gets its name and size, however its flags are spelt") {
  policy::Shape shape;
  shape.size = {4000, 1000};
  const auto fitted = [&](std::string_view command) {
    const auto parts = words(command);
    return join(dask::fit_dask_worker({parts.begin(), parts.end()}, "w", shape), " ");
  };
  CHECK(fitted("dask worker a") == "dask worker a --name w --nthreads 4 --memory-limit 1000");
  CHECK(fitted("/bin/dask-worker --nthreads=1 --memory-limit 1GB --name=x --nworkers 2") ==
        "/bin/dask-worker --nthreads=2 --memory-limit 500 --name=w --nworkers 2");
  CHECK(fitted("dask worker --nworkers=auto") ==
        "dask worker --nworkers=4 --name w --nthreads 1 --memory-limit 250");
  CHECK(fitted("dask worker --nworkers -3") ==
        "dask worker --nworkers 2 --name w --nthreads 2 --memory-limit 500");
  CHECK(fitted("slurmd -D") == "slurmd -D");
  shape.size = {500, 0};
  CHECK(fitted("dask worker") == "dask worker --name w --nthreads 1");
}

}  // namespace ebb::test
