// Mappings: many, huge, moved, discarded and shared with a file.
#include "check.h"

#include <sys/resource.h>
#include <sys/shm.h>

#define WRITABLE (PROT_READ | PROT_WRITE)

static void many_mappings(void) {
    enum { COUNT = 50000 };
    static char *mapped[COUNT];
    for (int i = 0; i < COUNT; i++) mapped[i] = pages(1, i % 2 ? PROT_READ : WRITABLE, MAP_PRIVATE);
    for (int i = 0; i < COUNT; i += 100) mapped[i][0] = 1;
    for (int i = 0; i < COUNT; i++) CHECK(munmap(mapped[i], 4096) == 0);
}

static void reservation(void) {
    size_t count = sizeof(void *) == 8 ? 350000000 : 250000;  // 1.3 TiB, or 1 GiB
    char *cage = pages(count, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE), *middle = cage + count / 2 * 4096;
    CHECK(mprotect(middle, 4096, WRITABLE) == 0);
    *(volatile char *)middle = 1;
    FAILS(mmap(middle, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0), EEXIST);
    CHECK(madvise(middle, 4096, MADV_DONTNEED) == 0 && *(volatile char *)middle == 0);
    CHECK(munmap(cage, count * 4096) == 0);
    FAILS(mprotect(middle, 4096, PROT_READ), ENOMEM);
    FAILS(munmap(middle + 1, 4096), EINVAL);
    FAILS(mmap(NULL, -4096ul, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), ENOMEM);
}

static void moving(void) {
    char *old = pages(3, WRITABLE, MAP_PRIVATE);
    strcpy(old, "kept");
    FAILS(mremap(old, 4096, 8192, 0), ENOMEM);
    char *moved = mremap(old, 4096, 1 << 20, MREMAP_MAYMOVE);
    CHECK(moved != old && strcmp(moved, "kept") == 0 && moved[(1 << 20) - 1] == 0);
    CHECK(mremap(moved, 1 << 20, 4096, 0) == moved && mremap(moved, 4096, 8192, 0) == moved);
    char *heap = sbrk(100000);
    heap[99999] = 1;
    CHECK(sbrk(-100000) == heap + 100000 && sbrk(100000) == heap && heap[99999] == 0);
}

static void file_mappings(void) {
    int fd = open("mapped", O_RDWR | O_CREAT, 0600);
    put(fd, "before");
    char *shared = mmap(NULL, 6, WRITABLE, MAP_SHARED, fd, 0), *private = mmap(NULL, 6, WRITABLE, MAP_PRIVATE, fd, 0);
    private[0] = 'P';
    shared[0] = 'S';
    CHECK(msync(shared, 6, MS_SYNC) == 0 && gives(open("mapped", O_RDONLY), "Sefore") && private[0] == 'P');
    FAILS(mmap(NULL, 6, WRITABLE, MAP_SHARED, open("mapped", O_RDONLY), 0), EACCES);
    CHECK(unlink("mapped") == 0);
}

static void segments(void) {
    int id = shmget(IPC_PRIVATE, 5000, 0600);
    char *first = shmat(id, NULL, 0), *second = shmat(id, NULL, SHM_RDONLY);
    struct shmid_ds status;
    CHECK(shmctl(id, IPC_STAT, &status) == 0 && shmctl(id, IPC_RMID, NULL) == 0);
    CHECK(status.shm_segsz == 5000 && status.shm_nattch == 2 && status.shm_cpid == getpid());
    pid_t child = fork();
    if (child == 0) _exit(++first[4999]);
    CHECK(ending(child) == 1 && shmdt(first) == 0 && second[4999] == 1);
    FAILS(shmdt(first), EINVAL);
}

static int descend(int depth) {
    volatile char frame[4000] = {1};
    return depth == 0 ? 0 : descend(depth - 1) + frame[0];
}

static void larger_stack(void) {
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_STACK, &limit) == 0);
    limit.rlim_cur = 32 << 20;
    CHECK(setrlimit(RLIMIT_STACK, &limit) == 0 && descend(3000) == 3000);
}

int main(void) {
    RUN(many_mappings);
    RUN(reservation);
    RUN(moving);
    RUN(file_mappings);
    RUN(segments);
    RUN(larger_stack);
}
