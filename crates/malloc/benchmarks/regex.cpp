// Makes the compiler instantiate a few thousand templates.
#include <regex>

int main() { return std::regex_match("aab", std::regex("a+b")); }
