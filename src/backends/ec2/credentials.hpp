#pragma once

#include "profile.hpp"
#include "query.hpp"

// Credentials and the region, from where the AWS CLI takes them, and in its order.
namespace ebb::ec2 {

// What the policy says. Either may be empty.
struct Access {
  std::string region;
  std::string profile;
};

struct Login {
  Credentials credentials;
  std::string source;  // completes "credentials from ..."
};

// Both throw Failure.
Task<std::string> find_region(Access access);
Task<Login> find_login(Access access, std::string region);

}  // namespace ebb::ec2
