/* `plugins LIBRARY FUNCTION ROUNDS...` loads, calls and unloads each in turn, and prints where it was.
 * With `-` for FUNCTION, it maps the page of the file that holds a marker, as Android maps from an archive. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static char *map_marked(const char *path) {
  static char file[1 << 20];
  int fd = open(path, O_RDONLY);
  long offset = (char *)memmem(file, (size_t)read(fd, file, sizeof file), "<entry>", 7) + 7 - file;
  return (char *)mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, offset & ~4095L) + (offset & 4095);
}

int main(int argc, char **argv) {
  for (int i = 1; i + 2 < argc; i += 3) {
    void *library = strcmp(argv[i + 1], "-") ? dlopen(argv[i], RTLD_NOW) : NULL;
    void *function = library ? dlsym(library, argv[i + 1]) : map_marked(argv[i]);
    ((void (*)(int))function)(atoi(argv[i + 2]));
    printf("%p\n", function);
    if (library) dlclose(library);
  }
  return 0;
}
