"""How much should a shop reorder? Run this file, or: glie solve examples/inventory.py:shop"""

import glie

CAPACITY = 10
DEMAND = {0: 0.1, 1: 0.2, 2: 0.3, 3: 0.25, 4: 0.15}


def list_outcomes(stock, order):
    cost = 4 + 2 * order if order else 0
    for demand, probability in DEMAND.items():
        sold = min(demand, stock + order)
        next_stock = stock + order - sold
        yield probability, next_stock, 5 * sold - cost - 0.3 * next_stock, False


def list_orders(stock):
    return range(CAPACITY - stock + 1)


shop = glie.MDP.from_function(
    list_outcomes, start=0, actions=list_orders, name="shop", gamma=0.95, max_steps=365
)

if __name__ == "__main__":
    solution = glie.solve(shop)
    for stock, action, value in zip(shop.states, solution.policy, solution.v, strict=True):
        print(f"with {stock:2} in stock, order {shop.actions[action]:2} (worth {value:.2f})")
