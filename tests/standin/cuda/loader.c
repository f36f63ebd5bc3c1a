#include <stdio.h>

int compute(int past);

int main(int count, char** words) { printf("%d\n", compute(count > 1)); }
