__attribute__((device)) int counter = 40;
__attribute__((device)) int next() { return ++counter; }
