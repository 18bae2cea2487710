Sale = Struct.new(:name, :price)
class Shop
  include Enumerable
  def initialize; @sales = []; end
  def <<(sale); raise ArgumentError, "free" if sale.price % 50 == 0; @sales << sale; end
  def each(&block); @sales.each(&block); end
end
shop, failures = Shop.new, 0
6000.times do |i|
  begin
    shop << Sale.new("w#{(i * 7919 % 4093).to_s(16)}.#{'ab' * (i % 4)}", i * 37 % 1000)
  rescue ArgumentError
    failures += 1
  end
  eval("[#{i}, 2.5].map { |x| x * 2 }") if i % 40 == 0
end
groups = shop.group_by { |sale| sale.name.split(".").first.upcase.tr("0-9", "#").to_sym }
totals = groups.map { |name, sales| [sales.inject(0.0) { |sum, sale| sum + sale.price }, name.to_s] }.sort
puts totals.map { |sum, name| sprintf("%8.2f %s", sum, name) }.join("\n").size, failures
