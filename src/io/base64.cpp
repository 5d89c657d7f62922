#include "ebb/io/base64.hpp"

#include <vector>

#include <openssl/evp.h>

#include "ebb/model/failure.hpp"

namespace ebb::io {

std::string from_base64(std::string text) {
  std::erase_if(text, [](unsigned char letter) { return std::isspace(letter) != 0; });
  std::string bytes(text.size(), '\0');
  const int size =
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()));
  if (size < 0) throw Failure("a certificate or key in it is not base64");
  return bytes.substr(0, bytes.find('\0'));  // PEM is text, and padding decodes to zeros
}

std::string to_base64(const std::string& bytes) {
  std::vector<unsigned char> text(bytes.size() / 3 * 4 + 5);
  const int size = EVP_EncodeBlock(text.data(), reinterpret_cast<const unsigned char*>(bytes.data()),
                                   static_cast<int>(bytes.size()));
  return {text.begin(), text.begin() + size};
}

}  // namespace ebb::io
