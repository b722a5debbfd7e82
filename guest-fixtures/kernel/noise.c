// Prints all that differs from run to run natively, and does as much work as those values say.
#include "check.h"

#include <dirent.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

static void show(const char *name, uint64_t value) {
    printf("%s %llu\n", name, (unsigned long long)value);
    for (volatile unsigned i = 0; i < value % 1009; i++) {
    }
}

static uint64_t digest(const char *path) {
    FILE *file = fopen(path, "r");
    CHECK(file);
    uint64_t sum = 0;
    for (int i = 0, byte; i < 20000 && (byte = getc(file)) != EOF; i++) sum = sum * 31 + byte;
    fclose(file);
    return sum;
}

int main(void) {
    uint64_t random;
    struct sysinfo system;
    struct rusage usage;
    struct rlimit stack;
    struct utsname names;
    CHECK(getrandom(&random, 8, 0) == 8 && !sysinfo(&system) && !getrusage(RUSAGE_SELF, &usage) && !uname(&names));
    CHECK(getrlimit(RLIMIT_STACK, &stack) == 0);
    show("date", time(NULL));
    show("clock", nanos(CLOCK_MONOTONIC));
    show("usage", usage.ru_utime.tv_usec + usage.ru_maxrss);
    show("random", random);
    show("auxv", *(uint32_t *)getauxval(AT_RANDOM));
    show("cpus", sysconf(_SC_NPROCESSORS_ONLN));
    show("memory", system.freeram);
    show("pid", getpid());
    show("uid", getuid());
    show("stack-limit", stack.rlim_cur);
    show("addresses", (uintptr_t)&random ^ (uintptr_t)malloc(1 << 20) ^ (uintptr_t)main);
    printf("host %s %s\n", names.nodename, names.release);
    const char *paths[] = {"/dev/urandom", "/proc/self/maps", "/proc/self/stat", "/proc/self/status", "/proc/cpuinfo",
                           "/proc/meminfo", "/proc/stat", "/proc/uptime", "/proc/sys/kernel/random/uuid"};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) show(paths[i], digest(paths[i]));

    char folder[] = "/tmp/noise-XXXXXX";
    CHECK(mkdtemp(folder) && chdir(folder) == 0);
    printf("folder %s\nentries", getcwd(NULL, 0));
    for (const char *name = "b\0c\0a\0"; *name; name += 2) CHECK(close(creat(name, 0600)) == 0);
    DIR *directory = opendir(".");
    struct stat status;
    for (struct dirent *entry; (entry = readdir(directory));) {
        printf(" %s", entry->d_name);
        CHECK(stat(entry->d_name, &status) == 0 && status.st_ino == entry->d_ino);
        unlink(entry->d_name);
    }
    puts("");
    show("inode", status.st_ino);
    show("modified", status.st_mtime);
    CHECK(rmdir(folder) == 0);
}
