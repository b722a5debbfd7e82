// What is particular to the two ARM ABIs. It prints the same wherever it runs.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SHOW(expression) printf("%s: %lld\n", #expression, (long long)(expression))

#ifdef __aarch64__
#define PC(context) ((ucontext_t *)(context))->uc_mcontext.pc
#define FIRST_REGISTER(context) ((ucontext_t *)(context))->uc_mcontext.regs[0]
#define FIRST "x0"
#define UNDEFINED "udf #7"
#define BREAKPOINT "brk #0"
#define LOAD_EXCLUSIVE "ldxr %0, [%1]"
#else
#define PC(context) ((ucontext_t *)(context))->uc_mcontext.arm_pc
#define FIRST_REGISTER(context) ((ucontext_t *)(context))->uc_mcontext.arm_r0
#define FIRST "r0"
#ifdef __thumb__
#define UNDEFINED "udf.w #7"
#else
#define UNDEFINED "udf #7"
#endif
#define BREAKPOINT "bkpt #0"
#define LOAD_EXCLUSIVE "ldrex %0, [%1]"
#endif

static sigjmp_buf recovery;
static siginfo_t last;
static volatile double scratch = 3;

static void skip_instruction(int signal, siginfo_t *info, void *context) {
  (void)info;
  PC(context) += 4;
  FIRST_REGISTER(context) = signal;
  scratch = scratch * scratch / 7;
}

static void plain_handler(int signal) { scratch = scratch * signal; }

static void recover(int signal, siginfo_t *info, void *context) {
  (void)context;
  last = *info;
  siglongjmp(recovery, signal);
}

static void handle(int signal, void (*handler)(int, siginfo_t *, void *)) {
  sigaction(signal, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO}, NULL);
}

static void signal_frames(void) {
  handle(SIGILL, skip_instruction);
  register long first __asm__(FIRST) = 0;
  register double kept __asm__("d0") = 1.25;
  __asm__ volatile(UNDEFINED : "+r"(first), "+w"(kept));
  printf("after SIGILL: %ld %.2f\n", first, kept);
  signal(SIGUSR1, plain_handler);
  SHOW(raise(SIGUSR1));

  static long words[4];
  char *page = mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  handle(SIGSEGV, recover), handle(SIGBUS, recover), handle(SIGTRAP, recover);
  if (!sigsetjmp(recovery, 1))
    *(volatile int *)(page + 4100) = 1;
  printf("write: %d %d %td\n", last.si_signo, last.si_code, (char *)last.si_addr - page);
  if (!sigsetjmp(recovery, 1))
    ((void (*)(void))(page + 64))();
  printf("execute: %d %d %td\n", last.si_signo, last.si_code, (char *)last.si_addr - page);
  long value;
  if (!sigsetjmp(recovery, 1))
    __asm__ volatile(LOAD_EXCLUSIVE : "=r"(value) : "r"((char *)words + 1));
  printf("misaligned: %d %d %td\n", last.si_signo, last.si_code, (char *)last.si_addr - (char *)words);
  if (!sigsetjmp(recovery, 1))
    __asm__ volatile(BREAKPOINT);
  printf("breakpoint: %d\n", last.si_signo);
}

static void structures(void) {
  const long long far = 5LL << 30;
  int fd = open("file", O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600);
  struct stat status;
  SHOW(ftruncate(fd, far + 4096));
  SHOW(pwrite(fd, "far", 3, far));
  SHOW(lseek(fd, -1, SEEK_END));
#ifdef __aarch64__
  SHOW(syscall(SYS_fstat, fd, &status));
#else
  SHOW(syscall(SYS_fstat64, fd, &status));
#endif
  printf("%lld bytes, mode %o, %d link\n", (long long)status.st_size, status.st_mode, (int)status.st_nlink);
  // qemu-arm cuts the offset of a mapping to 32 bits.
  SHOW(pwrite(fd, "mapped", 6, 3LL << 30));
  puts(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fd, 3LL << 30));
  SHOW(fcntl(fd, F_GETFL) & (O_DIRECTORY | O_DIRECT));
  SHOW(fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = far, .l_len = 1}));
  SHOW(posix_fadvise(fd, far, 1, POSIX_FADV_NORMAL));
  SHOW(open("file", O_DIRECTORY) < 0 && errno == ENOTDIR);
  struct statfs disk;
  SHOW(fstatfs(fd, &disk) == 0 && disk.f_namelen == 255);
  unlink("file");

  int poller = epoll_create1(0);
  struct epoll_event events[2] = {{.events = EPOLLIN, .data.u64 = 0x1122334455667788}};
  for (int i = 0; i < 2; i++)
    epoll_ctl(poller, EPOLL_CTL_ADD, eventfd(1, 0), events);
  SHOW(epoll_wait(poller, events, 2, 0));
  SHOW(events[1].data.u64);
}

static void generated_code(void) {
  uint32_t *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  int sum = 0;
  for (uint32_t answer = 1; answer <= 100; answer++) {
#ifdef __aarch64__
    code[0] = 0x52800000 | answer << 5, code[1] = 0xd65f03c0; // mov w0, #answer; ret
#else
    code[0] = 0xe3a00000 | answer, code[1] = 0xe12fff1e; // mov r0, #answer; bx lr
#endif
    __builtin___clear_cache((char *)code, (char *)(code + 2));
    sum += ((int (*)(void))code)();
  }
  SHOW(sum);
}

static void processor(void) {
#ifdef __aarch64__
  const unsigned long wanted = HWCAP_ASIMD | HWCAP_ATOMICS | HWCAP_AES | HWCAP_SHA2 | HWCAP_LRCPC;
  static volatile int tagged = 7;
  SHOW(*(volatile int *)((uintptr_t)&tagged | 0x5aUL << 56));
#else
  const unsigned long wanted = HWCAP_ARM_NEON | HWCAP_ARM_VFPv4 | HWCAP_ARM_THUMB | HWCAP_ARM_TLS;
  int (*exchange)(int, int, volatile int *) = (void *)0xffff0fc0;
  int (*exchange64)(const int64_t *, const int64_t *, volatile int64_t *) = (void *)0xffff0f60;
  volatile int word = 1;
  volatile int64_t wide = 1LL << 40;
  SHOW(exchange(2, 3, &word) != 0);
  SHOW(exchange(1, 3, &word));
  SHOW(word);
  SHOW(exchange64(&(int64_t){0}, &(int64_t){5}, &wide) != 0);
  SHOW(exchange64(&(int64_t){1LL << 40}, &(int64_t){5LL << 33}, &wide));
  SHOW(wide);
  ((void (*)(void))0xffff0fa0)();
  SHOW(((void *(*)(void))0xffff0fe0)() == __builtin_thread_pointer());
#endif
  SHOW((getauxval(AT_HWCAP) & wanted) == wanted);
}

int main(void) {
  signal_frames();
  structures();
  generated_code();
  processor();
}
