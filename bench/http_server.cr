# A JSON service over half a million live records. Each request replaces two of them and lists twenty.
# It listens on a free port of the loopback interface, and prints that port when it is ready.
require "http/server"
require "json"

class Account
  include JSON::Serializable

  def initialize(@id : Int32, @version : Int32)
    @name = "customer #{@id}"
    @email = "customer#{@id}.#{@version}@example.com"
    @tags = ["region-#{@id % 50}", "plan-#{@version % 7}"]
    @balances = Array(Int32).new(4) { |month| (@id + @version + month) % 1000 }
  end

  @name : String
  @email : String
  @tags : Array(String)
  @balances : Array(Int32)
end

accounts = Array(Account).new(500_000) { |id| Account.new(id, 0) }
random = Random.new(1)
version = 0

server = HTTP::Server.new do |context|
  version += 1
  2.times do
    id = random.rand(accounts.size)
    accounts[id] = Account.new(id, version)
  end
  context.response.content_type = "application/json"
  context.response.print Array.new(20) { accounts.sample(random) }.to_json
end

puts server.bind_tcp("127.0.0.1", 0).port
STDOUT.flush
server.listen
