// Loses an array in a member of a template, and deletes another in the wrong way.
namespace shop {
char *volatile sink;

template <typename T> struct Shelf {
    __attribute__((noipa)) static void stock(T count)
    {
        sink = new char[count];
        sink = nullptr;
    }
};

__attribute__((noipa)) static void clear(char *goods)
{
    delete goods;
    sink = nullptr;
}
} // namespace shop

int main()
{
    shop::Shelf<int>::stock(50);
    shop::clear(new char[8]);
}
