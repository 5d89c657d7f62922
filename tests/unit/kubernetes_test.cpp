#include <fstream>

#include "backends/kubernetes/client/objects.hpp"
#include "backends/kubernetes/pods/pod_template.hpp"
#include "check.hpp"

namespace ebb::test {
namespace {

std::string errors_in_template(const std::string& text) {
  const auto file = std::filesystem::temp_directory_path() / fmt::format("ebb-test-{}.yaml", ::getpid());
  std::ofstream(file) << text;
  const std::string errors = error_of([&] {
    parse_policy(fmt::format(
        "pools: {{a: {{probe: {{type: dask, url: 'http://x'}}, max: 1, shapes: {{a: {{cores: 1}}}}, "
        "scaler: {{type: kubernetes, template: {}}}}}}}",
        file.string()));
  });
  remove(file);
  return errors.substr(std::min(errors.size(), file.string().size()));
}

}  // namespace

TEST_CASE("a broken template gives an error at its own line") {
  CHECK(errors_in_template("\xef\xbb\xbf---\r\ncontainers:\r\n- {name: a}\r\n").empty());
  CHECK_HAS(errors_in_template("spec:\n  containers: [\n  a: b: c"), ":3: ");
  CHECK_HAS(errors_in_template("kind: Pod\nspec:\n  containers: []"),
            ":3: the template cannot be used: it has no container to size");
  CHECK_HAS(errors_in_template("\ncontainers: [{name: a}, {name: b}]"),
            ":2: the template cannot be used: it has no container to size");
  CHECK_HAS(errors_in_template("kind: Deployment\nspec: {}"), "it is a Deployment");
  CHECK_HAS(errors_in_template("containers: [{name: a, args: dask}]"), "'args' must be a list");
  CHECK_HAS(errors_in_template("containers:\n- name: a\n  args: ['{sheduler}']"), ":3: unknown placeholder");
  CHECK_HAS(errors_in_template("containers:\n- name: a\n  args: [{name}]"), ":3: put quotes around {name}");
}

TEST_CASE("a template is found where Dask's users keep it, and a variable that nothing expands is named") {
  const std::string pod =
      "{spec: {containers: [{name: a, image: 'worker:${TAG}', args: [sh, -c, 'echo ${HOME}']}]}}";
  for (const std::string& text : {pod, "kind: Deployment\nspec: {template: " + pod + "}",
                                  "kind: DaskCluster\nspec: {worker: " + pod + "}",
                                  "kind: DaskJob\nspec: {cluster: {spec: {worker: " + pod + "}}}",
                                  "kubernetes: {worker-template: " + pod + "}"}) {
    CHECK_HAS(errors_in_template(text), "nothing expands ${TAG} here");
    CHECK(errors_in_template(std::string(text).replace(text.find("${TAG}"), 6, "1")).empty());
  }
}

TEST_CASE("a shape sizes the pod and its worker together, wherever the flags stand") {
  policy::Shape shape;
  shape.size = {2500, 1024};
  shape.gpus = 1;
  const auto container = [&](const char* json) {
    const io::Json spec{{"containers", {io::Json::parse(json)}}};
    return kube::PodTemplate(spec, "").pod({{"name", "w"}, {"scheduler", "s"}},
                                           shape)["spec"]["containers"][0];
  };
  const auto split = container(
      R"({"name": "a", "command": ["dask", "worker", "--nthreads=9"], "args": ["--memory-limit", 1], "tty": true})");
  CHECK(split["command"] == Names{"dask", "worker", "--nthreads=2"});
  CHECK(split["args"] == Names{"--memory-limit", "1024", "--name", "w"});
  CHECK(split["tty"] == true);
  CHECK(split["resources"]["limits"] ==
        io::Json{{"cpu", "2.5"}, {"memory", "1024"}, {"nvidia.com/gpu", "1"}});
  CHECK(split["resources"]["requests"] == split["resources"]["limits"]);
  CHECK(container(
            R"({"name": "a", "args": ["sh", "-c", "cd /; exec dask-worker {scheduler} --nthreads 1; sync"]})")
            ["args"][2] == "cd /; exec dask-worker s --nthreads 2 --name w --memory-limit 1024; sync");
}

TEST_CASE("label selectors match as Kubernetes' do") {
  const auto matches = [](const char* text) {
    return kube::Selector::parse(text).matches({{"a", "1"}, {"b/c", "2"}});
  };
  for (const char* yes : {"", "a=1", "a==1, b/c", "a!=2,!x", "a in (2, 1),b/c notin (3)", "x!=1"})
    CHECK(matches(yes));
  for (const char* no : {"a=2", "a=1,x", "!a", "a notin (1)", "a="}) CHECK_FALSE(matches(no));
  for (const char* bad : {"=1", "a in 1", "a: 1", "a=1,,b", "!a=1", "a in (1"}) CHECK_THROWS(matches(bad));
}

}  // namespace ebb::test
