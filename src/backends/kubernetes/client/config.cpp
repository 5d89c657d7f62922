#include "config.hpp"

#include "ebb/io/base64.hpp"
#include "ebb/io/child.hpp"
#include "objects.hpp"

namespace ebb::kube {
namespace {

namespace fs = std::filesystem;

const fs::path account = "/var/run/secrets/kubernetes.io/serviceaccount";

using io::variable;

Config in_cluster_config() {
  Config config;
  config.server = {true, variable("KUBERNETES_SERVICE_HOST"), variable("KUBERNETES_SERVICE_PORT"), ""};
  config.tls.authorities = policy::read_file(account / "ca.crt");
  config.default_namespace = policy::read_token(account / "namespace");
  config.token = policy::read_token(account / "token");
  return config;
}

class Kubeconfig {
 public:
  // As for kubectl, the first file that has a name wins, and a path starts at the file that holds it.
  void add(const fs::path& file) {
    std::vector<policy::Problem> problems;
    Json more = to_json(policy::parse_document(policy::read_file(file), file, problems));
    // The parser's message could quote a secret.
    if (!problems.empty()) throw Failure("line {} is not valid YAML", problems[0].line);
    if (text(document_, "current-context").empty())
      document_["current-context"] = text(more, "current-context");
    for (const std::string kind : {"cluster", "user", "context"}) {
      for (Json entry : list_at(more, {(kind + "s").c_str()})) {
        if (!at(entry, {kind.c_str()}).is_object()) continue;
        entry[kind][directory_key] = absolute(file).parent_path().string();
        document_[kind + "s"].push_back(std::move(entry));
      }
    }
  }

  [[nodiscard]] Config config(const std::string& context_name) const {
    const Json& context =
        named("context", context_name.empty() ? text(document_, "current-context") : context_name);
    const Json& cluster = named("cluster", text(context, "cluster"));
    if (!text(cluster, "proxy-url").empty()) throw Failure("proxy-url is not supported");
    Config config;
    config.server = io::Url::parse(text(cluster, "server"));
    config.tls.authorities = pem(cluster, "certificate-authority");
    config.tls.server_name = text(cluster, "tls-server-name");
    config.tls.verify = at(cluster, {"insecure-skip-tls-verify"}) != true;
    if (!text(context, "namespace").empty()) config.default_namespace = text(context, "namespace");
    if (text(context, "user").empty()) return config;

    const Json& user = named("user", text(context, "user"));
    if (user.contains("auth-provider") || user.contains("username") || user.contains("as")) {
      throw Failure(
          "auth-provider, username and as are not supported; use a certificate, a token or an exec plugin");
    }
    config.tls.certificate = pem(user, "client-certificate");
    config.tls.key = pem(user, "client-key");
    config.token = user.contains("tokenFile")
                       ? policy::read_token(directory_of(user) / text(user, "tokenFile"))
                       : text(user, "token");
    if (at(user, {"exec"}).is_object())
      config.plugin = plugin(user["exec"], directory_of(user), cluster_info(cluster, config.tls.authorities));
    return config;
  }

 private:
  static constexpr const char* directory_key = "ebb/directory";

  static fs::path directory_of(const Json& object) { return text(object, directory_key); }

  // A name or a token may look like a number.
  static std::string text(const Json& object, const char* key) {
    const Json& value = at(object, {key});
    return value.is_number() ? value.dump() : text_at(value, {});
  }

  [[nodiscard]] const Json& named(const std::string& kind, const std::string& name) const {
    Names names;
    for (const auto& entry : list_at(document_, {(kind + "s").c_str()})) {
      if (names.emplace_back(text(entry, "name")) == name) return at(entry, {kind.c_str()});
    }
    throw Failure("it has no {} '{}'{}", kind, excerpt(name),
                  names.empty() ? "" : policy::suggestion(name, names));
  }

  static std::string pem(const Json& object, const std::string& key) {
    if (auto data = text(object, (key + "-data").c_str()); !data.empty())
      return io::from_base64(std::move(data));
    const std::string file = text(object, key.c_str());
    return file.empty() ? "" : policy::read_file(directory_of(object) / file);
  }

  static Json cluster_info(Json cluster, const std::string& authorities) {
    cluster["certificate-authority-data"] = io::to_base64(authorities);
    for (const auto& entry : list_at(cluster, {"extensions"})) {
      if (text(entry, "name") == "client.authentication.k8s.io/exec")
        cluster["config"] = at(entry, {"extension"});
    }
    for (const char* key : {"certificate-authority", "extensions", directory_key}) cluster.erase(key);
    return cluster;
  }

  static io::Command plugin(const Json& exec, const fs::path& directory, const Json& cluster) {
    const std::string program = text(exec, "command");
    io::Command command{.arguments = {contains(program, "/") ? (directory / program).string() : program}};
    for (const auto& argument : list_at(exec, {"args"})) {
      command.arguments.push_back(argument.is_string() ? argument.get<std::string>() : argument.dump());
    }
    for (const auto& entry : list_at(exec, {"env"}))
      command.environment[text(entry, "name")] = text(entry, "value");
    Json info{{"apiVersion", text(exec, "apiVersion")},
              {"kind", "ExecCredential"},
              {"spec", {{"interactive", false}}}};
    if (at(exec, {"provideClusterInfo"}) == true) info["spec"]["cluster"] = cluster;
    command.environment["KUBERNETES_EXEC_INFO"] = io::dump_json(info);
    return command;
  }

  Json document_;
};

}  // namespace

Access Access::read(policy::Section& section) {
  return {section["kubeconfig"].path(), section["context"].text().value_or("")};
}

bool Access::in_cluster() const {
  std::error_code unreadable;
  return !kubeconfig && !variable("KUBERNETES_SERVICE_HOST").empty() && exists(account, unreadable);
}

Config load_config(const Access& access) {
  if (access.in_cluster()) return in_cluster_config();
  const std::string named = variable("KUBECONFIG");
  std::vector<fs::path> files{access.kubeconfig.value_or(
      named.empty() ? fs::path(variable("HOME")) / ".kube/config" : fs::path(named))};
  std::string source = files.front();
  if (!access.kubeconfig && contains(named, ":")) {
    files.assign_range(split(named, ':'));
    std::erase_if(files, [](const fs::path& file) {
      std::error_code unreadable;
      return !exists(file, unreadable);
    });
  }
  try {
    Kubeconfig merged;
    for (const auto& file : files) {
      source = file;
      merged.add(file);
    }
    if (files.size() != 1) source = named;
    return merged.config(access.context);
  } catch (const Failure& failure) {
    throw Failure("kubeconfig {}: {}", source, failure.what());
  }
}

}  // namespace ebb::kube
