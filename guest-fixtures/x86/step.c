/* step PROGRAM: prints how many instructions PROGRAM runs, as the CPU's own single-stepping counts them. */
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc < 2) return 2;
    pid_t child = fork();
    if (child == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(argv[1], argv + 1);
        _exit(127);
    }
    int status;
    long steps = 0;
    for (waitpid(child, &status, 0); WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP; steps++) {
        ptrace(PTRACE_SINGLESTEP, child, 0, 0);
        waitpid(child, &status, 0);
    }
    printf("%ld\n", steps);
    return 0;
}
