// Needs the C++ library, which a sysroot may lack.
#include <iostream>

int main() { std::cout << "found\n"; }
