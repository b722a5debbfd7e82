# Builds and runs a program of four parts, then leaves the folder clean again.
PARTS = one.o two.o three.o four.o

all: program
	@./program
	@rm program $(PARTS)

program: $(PARTS)
	@echo 'int one(), two(), three(), four(); int main() { return one() + two() + three() + four() != 19; }' | gcc -o $@ $^ -x c -
	@echo linked

%.o:
	@echo 'int $*(void) { return sizeof "$*"; }' | gcc -O2 -c -o $@ -x c -
