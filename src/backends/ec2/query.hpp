#pragma once

#include "ebb/io/http.hpp"
#include "replies.hpp"

// AWS's query protocol, with Signature Version 4.
namespace ebb::ec2 {

using io::Task;
using Query = std::map<std::string, std::string>;

struct Signer {
  std::string service;
  std::string region;
  Credentials credentials;
};

// Adds NAME.1, NAME.2 and so on.
void add_list(Query& query, std::string_view name, const Names& values);
void add_filter(Query& query, std::string_view name, const Names& values);
// As AWS writes times.
std::string time_text(Millis time);

// Returns the reply. Throws Refusal, or any other Failure if it is not known whether the request was carried
// out.
Task<std::string> send_query(io::HttpClient client, Query query, std::optional<Signer> signer);

}  // namespace ebb::ec2
