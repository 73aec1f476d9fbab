// For LD_PRELOAD on x86-64. Appends to $FIRST_CALLS the address of each function in $FUNCTIONS when it is first called.
// Each gets a breakpoint, which takes itself out again.

#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum { BREAKPOINT = 0xcc, PAGE = 4096 };

static unsigned char *program;
// By address, the byte that a breakpoint has replaced.
static unsigned char *replaced;
static int calls;

// The program itself comes first, and returning 1 leaves out its libraries.
static int make_code_writable(struct dl_phdr_info *object, size_t size, void *unused) {
    program = (unsigned char *)object->dlpi_addr;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        if (part->p_type == PT_LOAD && part->p_flags & PF_X) {
            size_t start = part->p_vaddr / PAGE * PAGE, end = part->p_vaddr + part->p_memsz;
            mprotect(program + start, end - start, PROT_READ | PROT_WRITE | PROT_EXEC);
            replaced = calloc(end, 1);
        }
    }
    return 1;
}

static void on_breakpoint(int signal, siginfo_t *about, void *context) {
    greg_t *next = &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    size_t address = (unsigned char *)--*next - program;
    program[address] = replaced[address];
    if (write(calls, &address, sizeof address) < 0) abort();
}

__attribute__((constructor)) static void set_breakpoints(void) {
    unsetenv("LD_PRELOAD");
    dl_iterate_phdr(make_code_writable, NULL);
    calls = open(getenv("FIRST_CALLS"), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_breakpoint, .sa_flags = SA_SIGINFO | SA_RESTART}, NULL);
    FILE *functions = fopen(getenv("FUNCTIONS"), "re");
    for (size_t address; fscanf(functions, "%zx", &address) == 1; program[address] = BREAKPOINT) {
        replaced[address] = program[address];
    }
}
