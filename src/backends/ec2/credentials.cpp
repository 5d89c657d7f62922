#include "credentials.hpp"

#include <boost/tokenizer.hpp>

#include "ebb/io/child.hpp"
#include "ebb/io/journal.hpp"
#include "ebb/io/service.hpp"
#include "ebb/policy/writers.hpp"
#include "ebb/runtime/secrets.hpp"

namespace ebb::ec2 {
namespace {

constexpr Duration metadata_timeout = 2s;
constexpr int longest_chain_of_roles = 8;

Task<std::string> fetch(io::HttpClient client, io::Request request) {
  request.timeout = metadata_timeout;
  request.body_limit = 1 << 20;
  if (client.url().path.empty() && request.target.empty()) request.target = "/";
  const io::Response response = co_await client.send(std::move(request));
  if (response.status != 200)
    throw Failure("{} answers with status {}", client.url().authority(), response.status);
  co_return std::string(trim(response.body));
}

Task<std::string> ask_instance(Profile profile, std::string path) {
  if (lower(variable("AWS_EC2_METADATA_DISABLED")) == "true")
    throw Failure("AWS_EC2_METADATA_DISABLED is set");
  const std::string url = profile.setting("ec2_metadata_service_endpoint");
  const io::HttpClient client = profile.client_at(url.empty() ? "http://169.254.169.254" : url);
  io::Request request{"PUT", "/latest/api/token", {{"X-aws-ec2-metadata-token-ttl-seconds", "60"}}};
  const std::string token = co_await fetch(client, std::move(request));
  request = {"GET", "/latest/meta-data/" + path, {{"X-aws-ec2-metadata-token", token}}};
  co_return co_await fetch(client, std::move(request));
}

Task<Login> from_instance(Profile profile) {
  const std::string role = co_await ask_instance(profile, "iam/security-credentials/");
  const std::string reply =
      co_await ask_instance(profile, "iam/security-credentials/" + io::url_encode(role));
  co_return Login{read_json_credentials(reply), "the instance's role " + excerpt(role)};
}

// Empty outside a container that has a role.
std::string container_url() {
  const std::string path = variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  return path.empty() ? variable("AWS_CONTAINER_CREDENTIALS_FULL_URI") : "http://169.254.170.2" + path;
}

Task<Login> from_container(Profile profile) {
  const io::HttpClient client = profile.client_at(container_url());
  const std::string& host = client.url().host;
  const bool is_loopback =
      host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos;
  if (!client.url().tls && !is_loopback &&
      !contains(Names{"localhost", "::1", "169.254.170.2", "169.254.170.23", "fd00:ec2::23"}, host))
    throw Failure("the container's token would go to {} in the clear", host);
  const std::string file = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
  const std::string token =
      file.empty() ? variable("AWS_CONTAINER_AUTHORIZATION_TOKEN") : runtime::read_secret(file);
  io::Request request;
  if (!token.empty()) request.headers["Authorization"] = token;
  const std::string reply = co_await fetch(client, std::move(request));
  co_return Login{read_json_credentials(reply), "the container's role"};
}

Task<Login> from_process(std::string line) {
  Names arguments;
  for (const auto& word : boost::tokenizer(line, boost::escaped_list_separator<char>("", " \t", "\"'"))) {
    if (!word.empty()) arguments.push_back(word);
  }
  if (arguments.empty()) throw Failure("credential_process names no program");
  io::Command command{.arguments = std::move(arguments), .timeout = 1min, .output_limit = 1 << 20};
  command.arguments[0] = io::find_program(command.arguments[0], command.environment);
  if (io::is_service()) policy::check_writers(command.arguments, "/", policy::RunsAs::daemon);
  const io::Exit exit = co_await io::run(std::move(command));
  if (exit.code != 0) throw Failure("credential_process {}", exit.describe());
  co_return Login{read_json_credentials(exit.output), "credential_process"};
}

Task<Login> assume_role(Profile profile, std::string region, Query query, std::optional<Signer> signer) {
  const std::string role = query.at("RoleArn");
  const std::string session = profile.setting("role_session_name");
  query.insert({{"Version", "2011-06-15"}, {"RoleSessionName", session.empty() ? "ebb" : session}});
  const std::string reply =
      co_await send_query(profile.client_for("sts", region), std::move(query), std::move(signer));
  co_return Login{read_role(reply), "the role " + excerpt(role)};
}

Task<Login> from_web_identity(Profile profile, std::string region, std::string role, std::string token_file) {
  Query query{{"Action", "AssumeRoleWithWebIdentity"},
              {"RoleArn", role},
              {"WebIdentityToken", runtime::read_secret(token_file)}};
  co_return co_await assume_role(std::move(profile), std::move(region), std::move(query), std::nullopt);
}

Login from_variables() {
  return {{variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"), variable("AWS_SESSION_TOKEN")},
          "the variables"};
}

Login from_keys(const Profile& profile) {
  return {{profile["aws_access_key_id"], profile["aws_secret_access_key"], profile["aws_session_token"]},
          "the profile " + excerpt(profile.name())};
}

Task<Login> from_profile(Profile profile, std::string region, int depth);

// What a profile's role is assumed with.
Task<Login> from_source_of(Profile profile, std::string region, int depth) {
  const std::string source = lower(profile["credential_source"]);
  if (source == "environment") co_return from_variables();
  if (source == "ecscontainer") co_return co_await from_container(profile);
  if (source == "ec2instancemetadata") co_return co_await from_instance(profile);
  if (profile["source_profile"].empty() || depth > longest_chain_of_roles)
    throw Failure(
        "the role of the profile {} needs a credential_source, or a source_profile that leads to keys",
        excerpt(profile.name()));
  const Profile other(profile["source_profile"]);
  if (!other["aws_access_key_id"].empty()) co_return from_keys(other);
  co_return co_await from_profile(other, std::move(region), depth + 1);
}

// With no id if the profile has no credentials.
Task<Login> from_profile(Profile profile, std::string region, int depth) {
  if (!profile["web_identity_token_file"].empty())
    co_return co_await from_web_identity(profile, region, profile["role_arn"],
                                         profile["web_identity_token_file"]);
  if (!profile["role_arn"].empty()) {
    const Login source = co_await from_source_of(profile, region, depth);
    Query query{{"Action", "AssumeRole"}, {"RoleArn", profile["role_arn"]}};
    if (!profile["external_id"].empty()) query["ExternalId"] = profile["external_id"];
    std::optional<Signer> signer = Signer{"sts", region, source.credentials};
    co_return co_await assume_role(profile, region, std::move(query), std::move(signer));
  }
  if (!profile["sso_session"].empty() || !profile["sso_start_url"].empty())
    throw Failure("the profile {} needs a person to sign in; use a role, or a credential_process",
                  excerpt(profile.name()));
  if (profile.has_keys_in_credentials_file() || profile["credential_process"].empty())
    co_return from_keys(profile);
  co_return co_await from_process(profile["credential_process"]);
}

Task<Login> from_first_source(Access access, std::string region) {
  const bool follows_variables = access.profile.empty();
  if (follows_variables && !variable("AWS_ACCESS_KEY_ID").empty()) co_return from_variables();
  const Profile profile(access.profile);
  const std::string token_file = variable("AWS_WEB_IDENTITY_TOKEN_FILE");
  if (follows_variables && !token_file.empty() && profile["role_arn"].empty())
    co_return co_await from_web_identity(profile, region, variable("AWS_ROLE_ARN"), token_file);
  const Login login = co_await from_profile(profile, region, 0);
  if (!login.credentials.id.empty()) co_return login;
  if (!container_url().empty()) co_return co_await from_container(profile);
  try {
    co_return co_await from_instance(profile);
  } catch (const Failure& failure) {
    throw Failure("none are in the variables or the shared files, and there is no instance role ({})",
                  failure.what());
  }
}

}  // namespace

Task<std::string> find_region(Access access) {
  const Profile profile(access.profile);
  for (const auto& region :
       Names{access.region, variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"), profile["region"]}) {
    if (!region.empty()) co_return region;
  }
  try {
    co_return co_await ask_instance(profile, "placement/region");
  } catch (const Failure& failure) {
    throw Failure("no AWS region is set, and this is no instance ({}); set scaler.region", failure.what());
  }
}

Task<Login> find_login(Access access, std::string region) {
  try {
    const Login login = co_await from_first_source(std::move(access), std::move(region));
    if (login.credentials.secret.empty()) throw Failure("those from {} lack the secret key", login.source);
    io::add_secret(login.credentials.secret);
    io::add_secret(login.credentials.token);
    co_return login;
  } catch (const std::exception& error) {
    throw Failure("no AWS credentials: {}", error.what());
  }
}

}  // namespace ebb::ec2
